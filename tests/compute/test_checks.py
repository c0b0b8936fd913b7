import pytest

from tests.support.groups import ZONE_A, ZONE_B, gce_spec
from wattrun.compute.gce.checks import check_cloud

PREBUILT = "projects/acme-ml/global/images/prebuilt"


def complaints(**settings):
    findings = check_cloud(gce_spec(**{"zones": [ZONE_A, ZONE_B], **settings}), "gs://results/wattrun", None)
    return [f"{found.level} {found.subject}: {found.message}" for found in findings if found.level != "ok"]


def test_a_sound_project_passes_and_only_reads(cloud):
    cloud.settings.global_gpu_quota = 8
    findings = check_cloud(gce_spec(), "gs://results", None)
    assert {found.level for found in findings} == {"ok"}
    assert {found.subject for found in findings} == {"access", "image", "machines", "quota", "network"}
    assert all("requestId" not in request.params for request in cloud.requests)
    assert cloud.left() == []


def test_without_access_that_is_the_only_finding(cloud):
    cloud.refuse(None, 403, "forbidden", "Required 'compute.instanceTemplates.list' permission")
    (complaint,) = complaints()
    assert complaint.startswith("error access")
    assert "roles/compute.instanceAdmin.v1" in complaint


@pytest.mark.parametrize(
    ("project", "settings", "expected"),
    [
        ({}, {"image": PREBUILT}, f"error image: {PREBUILT} does not exist"),
        ({}, {"disk_gb": 10}, "needs compute.disk_gb of at least 20"),
        ({}, {"machine_types": ["g2-standard-5"]}, "error machines: g2-standard-5"),
        ({}, {"zones": [ZONE_A, "us-central1-z"]}, "is not offered in us-central1-z"),
        (
            {"absent_types": {(ZONE_B, "g2-standard-4")}},
            {},
            "warning machines: g2-standard-4 with 1 x nvidia-l4 is not",
        ),
        (
            {"gpu_quota": {"us-central1": 2}},
            {"size": 4},
            "NVIDIA_L4_GPUS in region us-central1: 2 of 2 free, and the run needs 4",
        ),
        ({"global_gpu_quota": 0}, {}, "warning quota: GPUS_ALL_REGIONS"),
        ({"quotas": {"SSD_TOTAL_GB": 500}}, {"size": 6, "disk_gb": 100}, "500 of 500 free, and the run needs 600"),
        ({"quotas": {"IN_USE_ADDRESSES": 4}}, {"size": 5}, "IN_USE_ADDRESSES in region us-central1: 4 of 4"),
        ({"quotas": {"N2_CPUS": 8}}, {"size": 3, "machine_types": ["n2-standard-4"]}, "8 free, and the run needs 12"),
        ({"quotas": {"CPUS_ALL_REGIONS": 12}}, {"machine_types": ["n1-highmem-16"]}, "CPUS_ALL_REGIONS globally"),
        ({"images": {PREBUILT}, "image_gb": 200}, {"image": PREBUILT}, "warning image: Each disk takes 200 GB"),
        (
            {"denied": {"compute.instanceGroupManagers.delete"}},
            {},
            "error access: You need roles/compute.instanceAdmin.v1 on the project acme-ml, "
            "as you lack compute.instanceGroupManagers.delete.",
        ),
        (
            {"denied": {"iam.serviceAccounts.actAs"}},
            {},
            "roles/iam.serviceAccountUser on the VMs' account, 123-compute@",
        ),
        ({"denied": {"iam.serviceAccounts.actAs"}}, {"service_account": "vm@acme.example"}, "account, vm@acme.example"),
        (
            {"denied": {"storage.objects.create"}},
            {},
            "error access: You need roles/storage.objectUser on gs://results,",
        ),
        ({}, {"machine_types": ["a3-highgpu-8g"]}, "does not report NVIDIA_H100_80GB_GPUS"),
        ({}, {"subnet": "typo"}, "error network"),
        ({}, {"network": "typo"}, "error network"),
        ({}, {"external_ip": False}, "error network: VMs in us-central1 would have no route out"),
        (
            {"private_google_access": True, "images": {PREBUILT}},
            {"external_ip": False, "image": PREBUILT},
            "warning network",
        ),
        ({"reservations": {(ZONE_A, "held")}}, {"reservation": "held"}, "no reservation held in us-central1-b"),
        ({}, {"provisioning": "spot"}, "no time limit on Spot"),
    ],
)
def test_each_obstacle_is_named(cloud, project, settings, expected):
    vars(cloud.settings).update(project)
    (complaint,) = complaints(**settings)
    assert expected in complaint


def test_permissions_that_cannot_be_tested_are_not_called_missing(cloud):
    cloud.refuse("cloudresourcemanager.testIamPermissions", 403, "accessNotConfigured", "The API is disabled.")
    (complaint,) = complaints()
    assert complaint.startswith("warning access: Not checked.")
    assert complaint.endswith("The API is disabled.")


def test_cloud_nat_is_a_route_out_that_needs_no_addresses(cloud):
    cloud.settings.quotas = {"IN_USE_ADDRESSES": 0}
    cloud.settings.nat_regions = {"us-central1"}
    assert complaints(external_ip=False) == []


def test_a_check_that_is_refused_does_not_stop_the_others(cloud):
    cloud.refuse("regions.get", 403, "forbidden")
    assert [line.partition(":")[0] for line in complaints(subnet="typo")] == ["warning quota", "error network"]
