"""All that differs between kinds of data: augmentation, the loss, the scores and the floors."""

from fambench.data.prepared import PreparedData
from fambench.tasks.classification import Classification
from fambench.tasks.lung_ct import LungCt
from fambench.tasks.segmentation import Segmentation
from fambench.tasks.task import Task


def task_for(data: PreparedData) -> Task:
    if data.summary.task == "classification":
        return Classification(data)
    return LungCt(data) if data.summary.task == "lung-ct" else Segmentation(data)
