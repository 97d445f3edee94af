"""EC2's instances and tags. moto's ignores page sizes, has no lag or transitional states, and costs 110 MiB."""

import time
from fnmatch import fnmatchcase

from rig.aws.account import Account
from rig.aws.faults import Call
from rig.aws.protocol import AwsError, Params, page

INSTANCE_TYPE = "m6i.large"
IMAGE_ID = "ami-0123456789abcdef0"
STATE_CODES = {"pending": 0, "running": 16, "shutting-down": 32, "terminated": 48, "stopping": 64, "stopped": 80}


class Record:
    """What EC2 knows of one instance."""

    def __init__(self, instance_id: str, address: str, zone: str, launched: float, spot: bool) -> None:
        self.id, self.address, self.zone, self.launched, self.spot = instance_id, address, zone, launched, spot
        self.hostname = "ip-" + address.replace(".", "-")
        self.dns_name = f"{self.hostname}.ec2.internal"
        self.state = "pending"
        self._tag_history: list[tuple[float, dict[str, str]]] = []

    def tags(self, lag: float = 0) -> dict[str, str]:
        """The tags as they were `lag` seconds ago."""
        moment = time.monotonic() - lag
        return next((dict(tags) for since, tags in reversed(self._tag_history) if since <= moment), {})

    def set_tags(self, tags: dict[str, str]) -> None:
        self._tag_history.append((time.monotonic(), tags))


class Ec2:
    def __init__(self, account: Account) -> None:
        self.records: dict[str, Record] = {}
        self.page_size = 1000
        self.tag_lag = 0.0
        self._account = account

    def retag(self, record: Record, changes: dict[str, str | None]) -> None:
        """Set tags, and delete those whose value is None."""
        with self._account.lock:
            before = record.tags()
            record.set_tags({key: value for key, value in (before | changes).items() if value is not None})
            for key, value in changes.items():
                if value != before.get(key):
                    self._account.timeline.add(record.id, f"untagged {key}" if value is None else f"tag {key}={value}")

    def describe_instances(self, call: Call) -> Params:
        ids, filters = call.params.get("InstanceIds"), call.params.get("Filters", [])
        if ids and "MaxResults" in call.params:
            raise AwsError("InvalidParameterCombination", "instancesSet cannot be used with maxResults")
        if call.params.get("MaxResults", 5) < 5:
            raise AwsError("InvalidParameterValue", "maxResults is invalid. Expecting a value of at least 5.")
        if sum(len(each.get("Values", [])) for each in filters) > 200:
            raise AwsError("FilterLimitExceeded", "The maximum number of filter values on a single call is 200")
        records = self._find(ids) if ids else list(self.records.values())
        size = len(records) if ids else min(self.page_size, call.params.get("MaxResults", 1000))
        # EC2 filters after it has cut the page, so an empty page need not be the last.
        records, token = page(records, call.params.get("NextToken"), size)
        chosen = [record for record in records if all(self._passes(record, each) for each in filters)]
        # Instances launched together share a reservation.
        reservations = [
            {"ReservationId": f"r-{pair[0].id[2:]}", "OwnerId": self._account.id, "Groups": []}
            | {"Instances": [self._describe(record) for record in pair]}
            for pair in (chosen[start : start + 2] for start in range(0, len(chosen), 2))
        ]
        return {"Reservations": reservations, "NextToken": token}

    def describe_tags(self, call: Call) -> Params:
        wanted = {condition.get("Name"): condition.get("Values", []) for condition in call.params.get("Filters", [])}
        if unknown := wanted.keys() - {"resource-id", "key"}:
            raise AwsError("InvalidParameterValue", f"The filter '{unknown.pop()}' is invalid")
        ids = [each for each in self.records if each in wanted.get("resource-id", [each])]
        tags = [
            {"ResourceId": each, "ResourceType": "instance", "Key": key, "Value": value}
            for each in ids
            for key, value in sorted(self.records[each].tags(self.tag_lag).items())
            if key in wanted.get("key", [key])
        ]
        tags, token = page(tags, call.params.get("NextToken"), self.page_size)
        return {"Tags": tags, "NextToken": token}

    def create_tags(self, call: Call) -> None:
        for record in self._to_tag(call):
            self.retag(record, {tag["Key"]: tag.get("Value", "") for tag in call.params["Tags"]})

    def delete_tags(self, call: Call) -> None:
        for record in self._to_tag(call):
            tags = record.tags()
            doomed = call.params.get("Tags") or [{"Key": key} for key in tags if not key.startswith("aws:")]
            keys = [tag["Key"] for tag in doomed if tag.get("Value") in (None, tags.get(tag["Key"]))]
            self.retag(record, dict.fromkeys(keys))

    def _to_tag(self, call: Call) -> list[Record]:
        if any(tag.get("Key", "aws:").startswith("aws:") for tag in call.params.get("Tags", [])):
            raise AwsError("InvalidParameterValue", "Tag keys must not be empty or start with 'aws:'")
        if call.params.get("DryRun"):
            raise AwsError("DryRunOperation", "Request would have succeeded, but DryRun flag is set.", 412)
        return self._find(call.params["Resources"])

    def _find(self, ids: list[str]) -> list[Record]:
        if missing := [each for each in ids if each not in self.records]:
            raise AwsError("InvalidInstanceID.NotFound", f"The instance ID '{missing[0]}' does not exist")
        return [self.records[each] for each in ids]

    def _passes(self, record: Record, condition: Params) -> bool:
        name, tags = condition.get("Name", ""), record.tags(self.tag_lag)
        fields = {"instance-id": [record.id], "instance-state-name": [record.state], "tag-key": list(tags)}
        if name.startswith("tag:"):
            values = [tags[name[4:]]] if name[4:] in tags else []
        elif name in fields:
            values = fields[name]
        else:
            raise AwsError("InvalidParameterValue", f"The filter '{name}' is invalid")
        return any(fnmatchcase(value, pattern) for value in values for pattern in condition.get("Values", []))

    def _describe(self, record: Record) -> Params:
        tags = [{"Key": key, "Value": value} for key, value in record.tags(self.tag_lag).items()]
        description: Params = {
            "InstanceId": record.id,
            "ImageId": IMAGE_ID,
            "State": {"Code": STATE_CODES[record.state], "Name": record.state},
            "PrivateDnsName": "",
            "InstanceType": INSTANCE_TYPE,
            "LaunchTime": record.launched,
            "Placement": {"AvailabilityZone": record.zone, "Tenancy": "default"},
            "Monitoring": {"State": "disabled"},
            "InstanceLifecycle": "spot" if record.spot else None,
            "Tags": tags or None,
        }
        if record.state == "terminated":  # it has given its address back
            return description
        address = {"PrivateIpAddress": record.address, "PrivateDnsName": record.dns_name}
        interface = {"Status": "in-use", **address, "PrivateIpAddresses": [{"Primary": True, **address}]}
        return description | address | {"NetworkInterfaces": [interface]}
