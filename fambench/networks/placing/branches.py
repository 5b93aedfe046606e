"""Sites at the ends of residual branches, and one for each block of a transformer."""

from dataclasses import dataclass
from math import prod

from fambench.networks.placing.spots import Spot, Survey
from fambench.networks.probing.graph import Call, Node
from fambench.networks.probing.layouts import Layout, layout_of

# A single layer beside a shortcut is a position encoding, or one of several parallel convolutions.
MIN_BRANCH_LAYERS = 2
MAX_SHORTCUT_LAYERS = 2
# Attention and an MLP, and in some designs a convolution before each.
MAX_BRANCHES_IN_A_BLOCK = 4


@dataclass(frozen=True, eq=False)
class Branch:
    """`total` is `end` plus a shortcut from `fork`. `inside` holds the shortcut's nodes too."""

    fork: Node
    end: Node
    total: Node
    layout: Layout
    inside: frozenset[Node]

    @property
    def has_attention(self) -> bool:
        return any(node.is_attention for node in self.inside)


def residual_branches(survey: Survey) -> list[Branch]:
    totals = (node for node in survey.graph.nodes if node in survey.trained)
    branches = filter(None, (_branch_ending_in(total, survey) for total in totals))
    found: list[Branch] = []
    for branch in branches:
        if not _is_skip_connection(branch, found):
            found.append(branch)
    return found


def _is_skip_connection(branch: Branch, earlier: list[Branch]) -> bool:
    """Its other way goes down to coarser maps and up again. Attention may do that by itself."""
    if branch.has_attention:
        inner = [other for other in earlier if other.total in branch.inside]
        return any(prod(other.layout.grid) < prod(branch.layout.grid) for other in inner)
    return any(node.is_enlarged for node in branch.inside)


def _branch_ending_in(total: Node, survey: Survey) -> Branch | None:
    if total.operator not in ("add", "addcmul") or len(total.parents) != 2:
        return None
    layout = layout_of(total, survey.graph)
    shortcut, end = sorted(total.parents, key=lambda node: node.depth)
    if not layout or not shortcut.shape == end.shape == total.shape:
        return None
    fork = survey.graph.nodes[(shortcut.lineage & end.lineage).bit_length() - 1]
    layers, shortcut_layers = end.depth - fork.depth, shortcut.depth - fork.depth
    if layers < MIN_BRANCH_LAYERS or shortcut_layers > min(MAX_SHORTCUT_LAYERS, layers - 1):
        return None
    if shortcut.operator in ("split", "split_with_sizes", "chunk"):
        return None  # Res2Net adds up groups of channels inside its branch
    if any(node.is_pooled for node in survey.graph.between(fork, shortcut)):
        return None  # a sum of two channel gates
    return Branch(fork, end, total, layout, frozenset(survey.graph.between(fork, total)))


def branch_spots(survey: Survey, branches: list[Branch]) -> list[Spot]:
    blocks = _transformer_blocks(survey, branches)
    in_blocks = {branch for members in blocks.values() for branch in members}
    spots = [_around_block(survey, call) for call in blocks]
    made_by = {call.result: call for call in survey.graph.single_calls if not call.passes_on}
    loose = [branch for branch in branches if branch not in in_blocks]
    for branch, following in zip(loose, [*loose[1:], None], strict=False):
        # Where no module holds a transformer's block, its site ends the MLP's branch.
        if not (following and _is_attention_then_mlp(branch, following)):
            spots.append(_at_end(survey, branch, made_by))
    return [spot for spot in spots if spot]


def _is_attention_then_mlp(first: Branch, second: Branch) -> bool:
    is_next = second.fork.depth == first.total.depth
    return is_next and first.has_attention and not second.has_attention


def _transformer_blocks(survey: Survey, branches: list[Branch]) -> dict[Call, list[Branch]]:
    """The innermost modules that hold a mixing branch and the one that follows it."""
    blocks: dict[Call, list[Branch]] = {}
    taken: set[Branch] = set()
    for call in survey.graph.single_calls:
        members = [branch for branch in branches if branch.total.index in call.span]
        if not 2 <= len(members) <= MAX_BRANCHES_IN_A_BLOCK or taken.intersection(members):
            continue
        attending = sum(branch.has_attention for branch in members)
        is_mixer = len(members) == 2 and members[0].layout.kind == "tokens"
        is_transformer = attending == 1 and not members[-1].has_attention
        if (is_transformer or (is_mixer and not attending)) and survey.after(call):
            blocks[call] = members
            taken.update(members)
    return blocks


def _around_block(survey: Survey, call: Call) -> Spot | None:
    """With a class token, nothing that follows the last block may read the patches."""
    after = survey.after(call)
    if after and after.layout.extra_tokens:
        return next(filter(None, (survey.before(call, key) for key in call.arguments)), None)
    return after


def _at_end(survey: Survey, branch: Branch, made_by: dict[Node | None, Call]) -> Spot | None:
    """After the branch's last module, which a scale or a change of layout may still follow."""
    node = branch.end
    while node in branch.inside:
        call = made_by.get(node)
        spot = survey.after(call) if call else None
        if spot and _is_the_same_map(spot.layout, branch.layout):
            return spot
        if node.is_layer:
            break
        node = max(node.parents, key=lambda parent: (parent.elements, parent.depth))
    return None


def _is_the_same_map(one: Layout, other: Layout) -> bool:
    """Some designs add the shortcut to only a part of the branch's channels."""
    return one.channels == other.channels or (one.kind, one.grid) == (other.kind, other.grid)
