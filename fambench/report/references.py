"""The papers behind the built-in blocks, networks and methods."""

from typing import NamedTuple


class Reference(NamedTuple):
    first_author: str
    year: int
    venue: str
    title: str

    @property
    def key(self) -> str:
        word = "".join(filter(str.isalnum, self.title.split()[0]))
        return f"{self.first_author}{self.year}{word}".lower()

    @property
    def citation(self) -> str:
        return f"{self.first_author} et al., {self.year}"

    def __str__(self) -> str:
        return f"{self.first_author} et al. ({self.year}). {self.title}. {self.venue}."

    @property
    def bibtex(self) -> str:
        fields = {
            "author": f"{self.first_author} and others",
            "title": f"{{{self.title}}}",  # the braces keep its capitals
            "howpublished": self.venue,
            "year": self.year,
        }
        listed = ", ".join(f"{name} = {{{value}}}" for name, value in fields.items())
        return f"@misc{{{self.key}, {listed}}}"


_FAM = (
    "Wu",
    2022,
    "Journal of Real-Time Image Processing",
    "FAM: focal attention module for lesion segmentation of COVID-19 CT images",
)
_ALL = {
    "fam": _FAM,
    "fam-released": _FAM,
    "se": ("Hu", 2018, "CVPR", "Squeeze-and-Excitation Networks"),
    "cbam": ("Woo", 2018, "ECCV", "CBAM: Convolutional Block Attention Module"),
    "eca": (
        "Wang",
        2020,
        "CVPR",
        "ECA-Net: Efficient Channel Attention for Deep Convolutional Neural Networks",
    ),
    "scse": (
        "Roy",
        2018,
        "MICCAI",
        "Concurrent Spatial and Channel Squeeze and Excitation in Fully Convolutional Networks",
    ),
    "coordinate": ("Hou", 2021, "CVPR", "Coordinate Attention for Efficient Mobile Network Design"),
    "simam": (
        "Yang",
        2021,
        "ICML",
        "SimAM: A Simple, Parameter-Free Attention Module for Convolutional Neural Networks",
    ),
    "global-context": (
        "Cao",
        2019,
        "ICCV Workshops",
        "GCNet: Non-local Networks Meet Squeeze-Excitation Networks and Beyond",
    ),
    "triplet": ("Misra", 2021, "WACV", "Rotate to Attend: Convolutional Triplet Attention Module"),
    "selective-kernel": ("Li", 2019, "CVPR", "Selective Kernel Networks"),
    "non-local": ("Wang", 2018, "CVPR", "Non-local Neural Networks"),
    "criss-cross": (
        "Huang",
        2019,
        "ICCV",
        "CCNet: Criss-Cross Attention for Semantic Segmentation",
    ),
    "dual": ("Fu", 2019, "CVPR", "Dual Attention Network for Scene Segmentation"),
    "attention-gate": (
        "Oktay",
        2018,
        "MIDL",
        "Attention U-Net: Learning Where to Look for the Pancreas",
    ),
    "fcn": ("Long", 2015, "CVPR", "Fully Convolutional Networks for Semantic Segmentation"),
    "unet": (
        "Ronneberger",
        2015,
        "MICCAI",
        "U-Net: Convolutional Networks for Biomedical Image Segmentation",
    ),
    "segnet": (
        "Badrinarayanan",
        2017,
        "IEEE TPAMI",
        "SegNet: A Deep Convolutional Encoder-Decoder Architecture for Image Segmentation",
    ),
    "deeplabv3plus": (
        "Chen",
        2018,
        "ECCV",
        "Encoder-Decoder with Atrous Separable Convolution for Semantic Image Segmentation",
    ),
    "pspnet": ("Zhao", 2017, "CVPR", "Pyramid Scene Parsing Network"),
    "unetplusplus": (
        "Zhou",
        2018,
        "DLMIA",
        "UNet++: A Nested U-Net Architecture for Medical Image Segmentation",
    ),
    "resnet20": ("He", 2016, "CVPR", "Deep Residual Learning for Image Recognition"),
    "monai": (
        "Cardoso",
        2022,
        "arXiv:2211.02701",
        "MONAI: An open-source framework for deep learning in healthcare",
    ),
}
REFERENCES = {name: Reference(*fields) for name, fields in _ALL.items()}
