import pytest

from tests.support.groups import gce_spec
from wattrun.energy.footprint import list_price, preferred_zones

T4 = {"machine_types": ["n1-standard-4"], "accelerator": "nvidia-tesla-t4"}


@pytest.mark.parametrize(
    ("settings", "zone", "machine_type", "usd"),
    [
        ({}, "us-central1-a", "g2-standard-4", 0.7068),
        ({}, "us-central1-a", "e2-standard-4", 0.134),
        ({"provisioning": "spot"}, "us-central1-f", "g2-standard-4", 0.3973),
        ({"provisioning": "flex-start"}, "us-central1-a", "a3-highgpu-1g", 11.0612),
        (T4, "us-central1-a", "n1-standard-4", 0.19 + 0.35),
        (T4, "us-central1-a", "g2-standard-4", 0.7068),
        (T4 | {"accelerator_count": 2}, "europe-west2-a", "n1-standard-8", 0.4896 + 2 * 0.399),
        (T4 | {"provisioning": "spot"}, "us-east4-a", "n1-standard-4", 0.0548 + 0.1566),
    ],
)
def test_a_vm_costs_its_machine_and_its_attached_gpus(settings, zone, machine_type, usd):
    assert list_price(gce_spec(**settings), zone, machine_type).value == pytest.approx(usd)


@pytest.mark.parametrize(
    ("settings", "zone", "machine_type", "lacking"),
    [
        ({}, "us-central1-a", "m3-ultramem-32", "m3-ultramem-32 in us-central1"),
        ({}, "europe-north2-a", "n1-standard-4", "n1-standard-4 in europe-north2"),
        (T4, "us-south1-a", "n1-standard-4", "nvidia-tesla-t4 in us-south1"),
    ],
)
def test_a_price_with_a_part_missing_is_unknown(settings, zone, machine_type, lacking):
    price = list_price(gce_spec(**settings), zone, machine_type)
    assert price.value is None
    assert lacking in price.basis


@pytest.mark.parametrize(
    ("prefer", "expected"),
    [
        ("listed", ["mars-north1-a", "europe-west6-b", "us-east1-c", "us-central1-b", "us-central1-a"]),
        ("cheapest", ["us-east1-c", "us-central1-b", "us-central1-a", "europe-west6-b", "mars-north1-a"]),
        ("greenest", ["europe-west6-b", "us-central1-b", "us-central1-a", "us-east1-c", "mars-north1-a"]),
    ],
)
def test_zones_are_ordered_with_ties_as_listed_and_the_unknown_last(prefer, expected):
    compute = gce_spec(zones=["mars-north1-a", "europe-west6-b", "us-east1-c", "us-central1-b", "us-central1-a"])
    assert preferred_zones(compute, "g2-standard-4", prefer) == expected
