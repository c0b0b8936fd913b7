"""wattrun's DAG, task group, operators and sensors. Each loads on first use."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from wattrun._lazy import lazy_exports

if TYPE_CHECKING:
    from wattrun.airflow.dag import ExperimentDag, ExperimentTaskGroup
    from wattrun.airflow.operators.groups import (
        CreateInstanceGroupOperator,
        DeleteInstanceGroupOperator,
        InstanceGroupSensor,
    )
    from wattrun.airflow.operators.infer import OnnxInferenceOperator
    from wattrun.airflow.operators.plan import PlanExperimentOperator
    from wattrun.airflow.operators.summarize import EnergySummaryOperator
    from wattrun.airflow.zone_operation import ZoneOperationSensor

__all__ = [
    "CreateInstanceGroupOperator",
    "DeleteInstanceGroupOperator",
    "EnergySummaryOperator",
    "ExperimentDag",
    "ExperimentTaskGroup",
    "InstanceGroupSensor",
    "OnnxInferenceOperator",
    "PlanExperimentOperator",
    "ZoneOperationSensor",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "CreateInstanceGroupOperator": "operators.groups",
        "DeleteInstanceGroupOperator": "operators.groups",
        "EnergySummaryOperator": "operators.summarize",
        "ExperimentDag": "dag",
        "ExperimentTaskGroup": "dag",
        "InstanceGroupSensor": "operators.groups",
        "OnnxInferenceOperator": "operators.infer",
        "PlanExperimentOperator": "operators.plan",
        "ZoneOperationSensor": "zone_operation",
    },
)


def get_provider_info() -> dict[str, object]:
    return {
        "package-name": "wattrun",
        "name": "wattrun",
        "description": "ONNX inference experiments on GPU instance groups, with their energy, cost and carbon.",
        "versions": [version("wattrun")],
    }
