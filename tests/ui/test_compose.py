import re

import yaml

from scripts.airflow_env import CHECKOUT

SERVICES = yaml.safe_load((CHECKOUT / "docker-compose.yaml").read_text())["services"]


def test_only_the_ui_is_published_and_only_on_loopback():
    assert [port for service in SERVICES.values() for port in service.get("ports", [])] == [
        "127.0.0.1:${PORT:-8080}:8080"
    ]


def test_every_lasting_service_has_a_health_check():
    assert [name for name, service in SERVICES.items() if "healthcheck" not in service] == ["migrate"]


def test_no_secret_has_a_default():
    settings = {name: value for service in SERVICES.values() for name, value in service["environment"].items()}
    secrets = [value for name, value in settings.items() if name.endswith(("_KEY", "_SECRET", "_PASSWORD"))]
    assert [bool(re.fullmatch(r"\$\{\w+:\?.*\}", value)) for value in secrets] == [True] * 4


def test_the_images_have_the_projects_python():
    versions = re.findall(r"^FROM python:([\d.]+)", (CHECKOUT / "Dockerfile").read_text(), re.MULTILINE)
    assert versions == (CHECKOUT / ".python-version").read_text().split()
