"""Living with the snap: its first start, its certificate kicker, snapd's refusals, its ranges and its add-ons."""

import hashlib
import json
import shutil
import ssl
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import pytest
import stacks
from cryptography import x509
from scenes import WORKER, control_plane, in_service, miss_failure_domain, workers

from rig.microk8s import REAL
from rig.microk8s.snap import AGENT_PORT
from rig.wait import until

NAMES = {"microk8s.api_names": "k8s.example.com"}
RANGES = {"microk8s.pod_range": "172.20.0.0/16", "microk8s.service_range": "172.21.0.0/20"}
REFUSAL = 'error: snap "microk8s" has "service-control" change in progress'


def launch(world, microk8s, settings=None, **options):
    """A node, in a group of its own that will not replace it."""
    group = world.group(f"nodes-{len(world.instances)}", image=microk8s, settings=settings or {})
    group.suspend_replacement()
    return group.launch(**options)


def certificate_names(host):
    certificate = x509.load_pem_x509_certificate(host.snap.certificate.read_bytes())
    return {
        str(name.value) for name in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    }


def assert_settled(host):
    """Also after the kicker has had its chance to disagree."""
    rounds = host.kicker.rounds
    until(lambda: host.kicker.rounds >= rounds + 2, "two more rounds of the kicker")
    assert host.kubelet.running and not host.snap.locked("join-in-progress")
    if host.snap.minor >= 27 or not host.image.joins(host.machine):  # An older join can end the kicker all by itself.
        assert host.kicker.deaths == 0
    assert host.snap.certificate_is_trusted and "k8s.example.com" in certificate_names(host)
    served = ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate((host.machine.address, AGENT_PORT)))
    assert hashlib.sha256(served).hexdigest()[:12] in host.run("microk8s", "add-node").stdout


def test_joiners_of_both_roles_wait_for_calico_and_leave_the_clusters_alone(world, microk8s):
    (founder,) = control_plane(world, microk8s).instances
    nodes = [launch(world, microk8s, settings, start_agent=False) for settings in ({}, WORKER)]
    hosts = [microk8s.host(node.machine) for node in nodes]
    for node, host in zip(nodes, hosts, strict=True):
        host.wait_installed()
        host.kicker.stop()
        host.snap.unlock("cni-loaded")
        node.start_agent()
    for node in nodes:
        node.wait_status("waiting_for", "Calico")
    assert microk8s.joins() == []

    for host in hosts:
        host.kicker.start()
    in_service(*nodes)
    cluster = microk8s.host(founder.machine).cluster
    assert cluster.calico_from == [microk8s.host(founder.machine)]
    assert microk8s.commands("refresh-certs") == [] and [host.kicker.restarts for host in hosts] == [0, 0]


@pytest.mark.parametrize("version", ["v1.34.3", pytest.param("v1.26.15", marks=pytest.mark.slow)])
def test_founding_and_joining_never_collide_with_the_kicker(world, microk8s, version):
    microk8s.version = version
    group = control_plane(world, microk8s, 2, settings=NAMES)
    for node in group.instances:
        host = microk8s.host(node.machine)
        assert_settled(host)
        assert (host.kicker.restarts > 0) == (version < "v1.27"), "only an old kicker is left in charge"
    exit_codes = {each.exit_code for verb in ("restart", "refresh-certs") for each in microk8s.commands(verb)}
    assert exit_codes == ({0} if version >= "v1.27" else set())


@pytest.mark.slow
def test_a_certificate_that_the_kicker_did_not_sign_is_renewed_across_a_crash_and_a_refusal(world, microk8s):
    control_plane(world, microk8s)
    joining = microk8s.hold("join")
    node = launch(world, microk8s, NAMES)
    host = microk8s.host(node.machine)
    joining.wait()
    host.kicker.stop()
    renewing = microk8s.hold("refresh-certs", times=1)
    joining.release()

    renewal = renewing.wait()
    node.kill_agent()
    host.kicker.start()
    until(lambda: host.snap.certificate_is_trusted, "the kicker to sign")
    with host.snapd.change():
        renewing.release()
        until(lambda: renewal.end, "refresh-certs to end")
    node.start_agent()

    in_service(node)
    assert [each.exit_code for each in microk8s.commands("refresh-certs", node.machine)] == [0, 4, 0]
    assert_settled(host)
    assert host.kicker.restarts == 0


def test_refused_changes_are_tried_again(world, microk8s):
    control_plane(world, microk8s)
    node = launch(world, microk8s, NAMES, start_agent=False)
    miss_failure_domain(microk8s, node)
    microk8s.fail("refresh-certs", REFUSAL, 4, node.machine)
    restarting = microk8s.hold("restart", "after", node.machine, times=1)
    node.start_agent()
    restarting.wait()
    microk8s.fail("restart", REFUSAL, 1, node.machine, times=2)
    restarting.release()

    in_service(node)
    assert [each.exit_code for each in microk8s.commands("refresh-certs", node.machine)] == [4, 0]
    restarts = [(each.argv[0], each.exit_code) for each in microk8s.commands("restart", node.machine)]
    assert restarts == [("systemctl", 0), ("snap", 1), ("snap", 1), ("snap", 0)]
    assert_settled(microk8s.host(node.machine))
    missed, domain = microk8s.host(node.machine).dqlite.domains[-2:]
    assert missed == 0 and domain > 1


def test_a_joiners_dqlite_starts_in_its_failure_domain_and_is_not_restarted(world, microk8s):
    (first,) = control_plane(world, microk8s).instances
    microk8s.durations = replace(microk8s.durations, dqlite_start=REAL.dqlite_start)

    in_service(node := launch(world, microk8s))

    _, domain = microk8s.host(node.machine).dqlite.domains
    assert domain == microk8s.host(first.machine).dqlite.domains[-1] > 1, "they share a zone"
    assert "snap" not in [each.argv[0] for each in microk8s.commands("restart")]


def test_a_worker_joins_past_a_proxy_and_its_node_has_an_address_from_the_start(world, microk8s):
    control_plane(world, microk8s)
    joining = microk8s.hold("join")
    node = launch(world, microk8s, WORKER, environment={"https_proxy": "http://127.0.0.1:9", "no_proxy": "localhost"})
    joining.wait()
    assert microk8s.cluster.kube.node(node.hostname)["status"]["addresses"] == [
        {"type": "InternalIP", "address": node.address}
    ]
    joining.release()
    in_service(node)
    assert [each.exit_code for each in microk8s.joins()] == [0]


@pytest.mark.parametrize(
    ("settings", "vpc", "message"),
    [
        ({}, "10.1.128.0/17", "Pod range 10.1.0.0/16 overlaps the VPC's range 10.1.128.0/17"),
        ({}, "10.152.0.0/16", "Set microk8s.service_range"),
        (RANGES, "10.0.0.0/16", "was installed with 10.1.0.0/16"),
    ],
)
def test_nothing_is_founded_on_the_wrong_ranges(world, microk8s, settings, vpc, message):
    node = launch(world, microk8s, settings | {"lifecycle.on_failure": "hold"}, start_agent=False)
    node.imds.set_vpc_ranges("127.0.0.0/8", vpc)
    node.start_agent()
    node.wait_phase("failed")
    assert message in node.status()["last_error"]
    assert not world.table.get("roster") and "muster:enrolled" not in node.tags


@pytest.fixture
def bare(world):
    """A machine without MicroK8s. Its `snap` notes the arguments, and leaves a dqlite that has yet to start."""
    node = world.launch(start_agent=False, settings=RANGES | {"cluster.type": "microk8s"})
    script = f"""#!/bin/sh
cd {node.root} && echo "$*" >snap-arguments && cp etc/microk8s.yaml launch-configuration
mkdir -p snap/microk8s/current/meta && echo 'version: v1.34.3' >snap/microk8s/current/meta/snap.yaml
"""
    node.write("usr/bin/snap", script, 0o755)
    return node


def start_dqlite(node):
    backend = "var/snap/microk8s/current/var/kubernetes/backend"
    node.write(f"{backend}/info.yaml", "Address: 127.0.0.1:19001\n")
    node.write(f"{backend}/cluster.yaml", "- Address: 127.0.0.1:19001\n")


def test_ranges_that_were_set_at_the_install_suit_a_vpc_that_has_the_usual_ones(world, microk8s, bare):
    start_dqlite(bare)
    bare.muster("install-microk8s", "microk8s", "--classic", check=True)
    assert (bare.root / "snap-arguments").read_text() == "install microk8s --classic\n"

    def prepare(node):
        node.write("etc/microk8s.yaml", (bare.root / "launch-configuration").read_text())
        node.imds.set_vpc_ranges("10.0.0.0/8")

    group = control_plane(world, microk8s, 2, settings=RANGES | {"microk8s.addons": "rbac"}, prepare=prepare)
    workers(world, microk8s, settings=RANGES, prepare=prepare)
    assert {"dns", "rbac"} <= microk8s.cluster.enabled
    for node in group.instances:
        host = microk8s.host(node.machine)
        assert host.snap.argument("kube-proxy", "--cluster-cidr") == "172.20.0.0/16"
        assert "172.21.0.1" in certificate_names(host)


def test_a_control_plane_node_with_another_service_range_does_not_join(world, microk8s):
    group = control_plane(world, microk8s, settings={"lifecycle.on_failure": "hold"})
    node = group.launch(start_agent=False)
    node.write("etc/muster/conf.d/90-range.conf", "[microk8s]\nservice_range = 172.21.0.0/20\n")
    node.start_agent()
    assert "--clean --defer" in node.wait_status("last_error", "was installed with 10.152.183.0/24")
    assert not microk8s.joins()


@pytest.mark.parametrize("settings", ["", "[microk8s]\npod_range = 172.20.0.0/16\n"], ids=["none", "only a range"])
def test_an_install_at_boot_needs_no_init(bare, settings):
    shutil.rmtree(bare.root / "etc/muster")
    if settings:
        bare.write("etc/muster/muster.conf", settings)
    start_dqlite(bare)
    assert bare.muster("install-microk8s", "microk8s", check=True).stderr == ""
    assert (bare.root / "snap-arguments").read_text() == "install microk8s\n"
    if settings:
        assert "IPv4_CLUSTER_CIDR: 172.20.0.0/16" in (bare.root / "launch-configuration").read_text()
    else:
        assert not (bare.root / "etc/microk8s.yaml").exists()
    assert bare.muster("image-check", check=True).stdout == "Ready to be imaged.\n"


def test_an_install_waits_for_dqlite(bare):
    with ThreadPoolExecutor() as pool:
        install = pool.submit(bare.muster, "install-microk8s", "microk8s")
        until((bare.root / "snap/microk8s/current/meta/snap.yaml").exists, "`snap install`")
        assert not wait([install], 1).done
        start_dqlite(bare)
        assert (install.result().returncode, install.result().stderr) == (0, "")


def test_an_install_says_why_it_failed(bare):
    assert bare.muster("install-microk8s").returncode == 2
    bare.write("usr/bin/snap", "#!/bin/sh\necho 'error: no such snap' >&2; exit 1\n", 0o755)
    done = bare.muster("install-microk8s", "microk9s")
    assert done.returncode == 1 and "no such snap" in done.stderr

    bare.write("etc/muster/conf.d/90-typo.conf", "[microk8s]\npod_range = 172.20.0.0\n")
    done = bare.muster("install-microk8s", "microk8s")
    assert done.returncode == 2 and "Nothing was installed" in done.stderr and "no such snap" not in done.stderr


@pytest.mark.parametrize("make", [stacks.control_plane, stacks.workers])
def test_the_templates_name_the_ranges_only_when_they_are_set(world, make):
    assert make().launch["UserData"].endswith("'node.taints='\n") and "range" not in make().launch["UserData"]
    node = world.launch(start_agent=False)
    node.write("etc/muster/muster.conf", "")
    make(PodRange="172.20.0.0/16", ServiceRange="172.21.0.0/20").run_user_data(world.binary, node.root)
    settings = json.loads(node.muster("check-config", "--json", check=True).stdout)["microk8s"]
    assert (settings["pod_range"], settings["service_range"]) == ("172.20.0.0/16", "172.21.0.0/20")
    with pytest.raises(ValueError, match="PodRange"):
        make(PodRange="a'b")


def test_add_ons_get_their_arguments_and_the_log_does_not(world, microk8s):
    addons = "dns:fd00:1::2,fd00:2::2, metallb:10.0.0.1-10.0.0.5,fd00:3::/120, nvidia --token hunter2, rbac"
    node = launch(world, microk8s, {"microk8s.addons": addons}, start_agent=False)
    microk8s.fail("enable", "fd00:2::2 is not reachable")
    node.start_agent()
    in_service(node)
    assert (
        microk8s.cluster.addon_arguments.items()
        >= {
            "dns": ["fd00:1::2,fd00:2::2"],
            "metallb": ["10.0.0.1-10.0.0.5,fd00:3::/120"],
            "nvidia": ["--token", "hunter2"],
        }.items()
    )
    assert len(microk8s.commands("disable")) == 1
    log = node.log()
    assert "is not reachable" in log and "fd00" not in log and "hunter2" not in log and "changed flags" not in log


def test_what_an_add_on_cannot_pass_on_is_named(world, microk8s):
    enabling = microk8s.hold("enable", "after")
    node = launch(world, microk8s, {"microk8s.addons": "helm3:3.1"})
    enabling.wait()
    microk8s.host(node.machine).snap.set_argument("kube-apiserver", "--oidc-client-id", "hunter2")
    enabling.release()
    in_service(node)
    log = node.log()
    assert "on this node only: kube-apiserver --oidc-client-id." in log and "hunter2" not in log
    assert "ignored the arguments of add-on helm3" in log
