import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.rig.service import Service, until

FOLDER = Path(__file__).parents[2] / "deploy/kubernetes"
MANIFESTS = {m["kind"]: m for m in (yaml.safe_load(p.read_text()) for p in FOLDER.glob("*.yml"))}
POD = MANIFESTS["StatefulSet"]["spec"]["template"]
CONTAINER = POD["spec"]["containers"][0]
KUBERNETES = ".".join(version("kubernetes-validate").split(".")[:2])


@pytest.mark.parametrize("kind", sorted(MANIFESTS.keys() - {"ServiceMonitor"}))
def test_against_the_schema(kind):
    kubernetes_validate.validate(MANIFESTS[kind], KUBERNETES, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(MANIFESTS[kind] | {"spek": {}}, KUBERNETES, strict=True)


def test_the_service_monitor_against_models_made_from_its_crd(tmp_path):
    """They are installed apart, since their package brings a pytest plugin that does not load."""
    models = "cloudcoil-models-prometheus-operator==0.80.1.0"
    install = "-m", "pip", "install", "--quiet", "--no-compile", "--target", tmp_path, models
    subprocess.run([sys.executable, *install], check=True)
    program = (
        "import sys; from cloudcoil.models.prometheus_operator.v1 import ServiceMonitor as M;"
        "print(M.model_validate_json(input()).model_dump_json(by_alias=True, exclude_unset=True))"
    )
    monitor = MANIFESTS["ServiceMonitor"]
    understood = subprocess.check_output(
        [sys.executable, "-c", program], input=json.dumps(monitor).encode(), cwd=tmp_path
    )
    assert json.loads(understood) == monitor  # a key that the schema lacks would be missing


def test_a_pod_that_is_not_ready_can_be_replaced():
    assert MANIFESTS["StatefulSet"]["spec"]["podManagementPolicy"] == "Parallel"


def test_the_names_join_up():
    service, monitor = MANIFESTS["Service"], MANIFESTS["ServiceMonitor"]["spec"]
    (port,), (exposed,) = service["spec"]["ports"], CONTAINER["ports"]
    assert service["spec"]["selector"] == POD["metadata"]["labels"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert (monitor["endpoints"][0]["port"], port["targetPort"]) == (port["name"], exposed["name"])
    assert f"--listen=0.0.0.0:{exposed['containerPort']}" in CONTAINER["args"]
    assert CONTAINER["image"] == f"crowdgauge:{version('crowdgauge')}"


def test_the_pods_command_passes_its_probes_and_its_scrape(broker, tmp_path):
    """With the volumes as folders, the test broker, and loopback."""
    mounts = {m["name"]: tmp_path / m["mountPath"][1:] for m in CONTAINER["volumeMounts"]}
    for folder in mounts.values():
        folder.mkdir(parents=True)
    ((name, text),) = MANIFESTS["ConfigMap"]["data"].items()
    config, endpoint = yaml.safe_load(text), MANIFESTS["ServiceMonitor"]["spec"]["endpoints"][0]
    local = {"kafka": broker.address, "topic": broker.topic(), "kafka_option": {}}
    config["streams"][0] |= local
    (mounts["config"] / name).write_text(yaml.safe_dump(config))
    (mounts["secrets"] / endpoint["authorization"]["credentials"]["key"]).write_text("t0ken")
    words = [w.replace("=/", f"={tmp_path}/") for w in CONTAINER["args"] if "--listen" not in w]
    with Service(*words) as service:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            path = CONTAINER[probe]["httpGet"]["path"]
            until(lambda path=path: service.get(path)[0] == 200)
        assert service.get(endpoint["path"])[0] == 401
        assert service.get(endpoint["path"], {"Authorization": "Bearer t0ken"})[0] == 200
    assert list(mounts["data"].rglob("*.state"))
