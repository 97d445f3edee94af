"""How nodeadm and bootstrap.sh read their input, after their sources in awslabs/amazon-eks-ami."""

import base64
import json
import re
from dataclasses import dataclass
from pathlib import Path

from rig.aws.ec2 import Record

USUAL_MAX_PODS = 29  # of the rig's instance type
SCRIPT_OPTIONS = {
    *("--apiserver-endpoint", "--b64-cluster-ca", "--dns-cluster-ip", "--ip-family", "--kubelet-extra-args"),
    *("--service-ipv4-cidr", "--service-ipv6-cidr", "--use-max-pods"),
}


class Fatal(Exception):
    """The program prints this, and exits 1."""


@dataclass
class Setup:
    """What a bootstrapper leaves for kubelet."""

    cluster: str
    endpoint: str
    ca_pem: bytes
    dns: str
    arguments: list[str]
    configured_max_pods: int = USUAL_MAX_PODS

    def values(self, flag: str) -> list[str]:
        return [each.removeprefix(f"{flag}=") for each in self.arguments if each.startswith(f"{flag}=")]

    def items(self, flag: str) -> list[str]:
        return [item for value in self.values(flag) for item in value.split(",")]

    @property
    def name(self) -> str:
        return self.values("--hostname-override")[-1]

    @property
    def max_pods(self) -> int:
        return int([str(self.configured_max_pods), *self.values("--max-pods")][-1])


def nodeadm(arguments: list[str], record: Record) -> Setup:
    """Unknown keys are dropped in silence, and the flags are joined with no quoting."""
    match arguments:
        case ["init", "-c" | "--config-source", source] if source.startswith("file:///"):
            config = json.loads(Path(source.removeprefix("file://")).read_text())
        case _:
            raise Fatal("no config in chain")
    if (config.get("apiVersion"), config.get("kind")) != ("node.eks.aws/v1alpha1", "NodeConfig"):
        raise Fatal("failed to decode the configuration")
    spec = config["spec"]
    cluster, kubelet = spec.get("cluster", {}), spec.get("kubelet", {})
    for key in ("name", "apiServerEndpoint", "certificateAuthority", "cidr"):
        if not cluster.get(key):
            raise Fatal(f"{key} is missing in cluster configuration")
    name = record.id if spec.get("featureGates", {}).get("InstanceIdNodeName") else record.dns_name
    return Setup(
        cluster["name"],
        cluster["apiServerEndpoint"],
        base64.b64decode(cluster["certificateAuthority"], validate=True),
        _dns_address(cluster["cidr"]),
        [f"--hostname-override={name}", *" ".join(kubelet.get("flags", [])).split()],
        kubelet.get("config", {}).get("maxPods", USUAL_MAX_PODS),
    )


def script(arguments: list[str], record: Record, earlier: Setup | None) -> Setup:
    """A word that it does not know may become the cluster's name, and a second run cannot change that."""
    options, positional, words = {}, [], iter(arguments)
    for word in words:
        if word in SCRIPT_OPTIONS:
            options[word] = next(words)
        else:
            positional.append(word)
    if not positional or not {"--apiserver-endpoint", "--b64-cluster-ca"} <= options.keys():
        raise Fatal("Exited with error on line 360")  # where it would wait for the AWS CLI
    ipv6 = options.get("--ip-family") == "ipv6"
    if "--service-ipv6-cidr" in options and options.get("--ip-family") == "ipv4":
        raise Fatal("ERROR: --ip-family should be ipv6 when --service-ipv6-cidr is specified")
    cidr = options.get("--service-ipv6-cidr" if ipv6 else "--service-ipv4-cidr", "10.100.0.0/16")  # a guess
    extra = re.split(r"['\n]", options.get("--kubelet-extra-args", ""))[0]  # it stands in single quotes, in a unit
    return Setup(
        earlier.cluster if earlier else positional[0],
        earlier.endpoint if earlier else options["--apiserver-endpoint"],
        base64.b64decode(options["--b64-cluster-ca"], validate=True),
        options.get("--dns-cluster-ip", _dns_address(cidr)),
        [f"--hostname-override={record.dns_name}", *extra.split()],
        USUAL_MAX_PODS if options.get("--use-max-pods", "true") == "true" else 110,
    )


def _dns_address(cidr: str) -> str:
    return cidr.partition("/")[0] + "a" if ":" in cidr else cidr.rpartition(".")[0] + ".10"
