"""Everything that decides one training run, and the model that it starts from."""

from dataclasses import dataclass

from fambench.attention.spec import BlockSpec
from fambench.data.splits import Split
from fambench.errors import NotApplicableError
from fambench.loading.randomness import seed_everything
from fambench.networks.build import build_network
from fambench.networks.spec import NetworkSpec
from fambench.networks.task_network import TaskNetwork
from fambench.networks.weights import steady_start
from fambench.records.base import Size
from fambench.records.recipe import Recipe
from fambench.records.variant import Control
from fambench.tasks.task import Task
from fambench.training.losses import LossSpec


@dataclass(frozen=True)
class Experiment:
    network: NetworkSpec
    block: BlockSpec
    recipe: Recipe
    task: Task
    split: Split
    seed: int
    control: Control | None = None
    own_loss: LossSpec | None = None

    @property
    def patch(self) -> Size:
        return self.recipe.patch or self.task.data.summary.largest_size

    @property
    def is_built_in(self) -> bool:
        return self.block.is_built_in and self.network.is_built_in

    def starting_model(self) -> TaskNetwork:
        """Under one seed, every block gets the same backbone weights and the same dropout."""
        recipe = self.recipe
        seed_everything(self.seed)
        model = build_network(
            self.network,
            self.block,
            recipe.width,
            prior_resize=recipe.prior_resize,
            signature=self.task.signature,
            size=self.patch,
        )
        if model.untrainable_because:
            raise NotApplicableError(model.untrainable_because)
        if recipe.start == "base-rate" and self.network.is_built_in:
            steady_start(model.backbone, self.task.head_bias(self.split.train))
        if self.control == "prior-input":
            model.add_prior_channel()
        seed_everything(self.seed)
        return model
