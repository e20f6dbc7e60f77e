import json
from datetime import datetime

import pytest

from samehand.connectors.sinks.formats import encode
from tests.messages import CREW, EVERY_KIND, NOW, alert, message, retraction, verdict

every_kind = pytest.mark.parametrize("content", EVERY_KIND, ids=lambda one: type(one).__name__)


def event(content, format_):
    return json.loads(encode(message(content), format_))


@every_kind
def test_ecs_has_the_required_fields_and_ours_apart(content):
    found = event(content, "ecs")
    assert datetime.fromisoformat(found["@timestamp"]) == NOW
    assert found["ecs"] == {"version": "9.4.0"}
    is_lead = found["samehand"]["type"] in ("alert", "crew")
    assert found["event"]["kind"] == ("alert" if is_lead else "event")
    ours = event(content, "json")
    assert (ours.pop("message_id"), ours.pop("link")) == tuple(
        map(found["event"].get, ["id", "url"])
    )
    assert found["samehand"] == ours


def test_an_ecs_alert_has_its_score_rule_and_reason():
    found = event(alert(), "ecs")
    assert found["event"]["risk_score"] == 4.2
    assert "1 in 5,000 strangers" in found["event"]["reason"]
    assert (found["rule"]["id"], found["user"]["id"]) == ("style", "heron-2")
    assert event(verdict(alert()), "ecs")["labels"] == found["labels"] == {"alert_id": alert().id}


@every_kind
def test_ocsf_has_the_required_fields(content):
    found = event(content, "ocsf")
    assert found["time"] == NOW.timestamp() * 1000
    assert found["severity_id"] in range(7)
    assert found["type_uid"] == found["class_uid"] * 100 + found["activity_id"]
    assert found["metadata"]["version"] == "1.2.0"
    assert found["metadata"]["product"]["vendor_name"]
    if found["unmapped"]["type"] in ("held_back", "reminder"):
        assert (found["category_uid"], found["type_uid"]) == (0, 99)
    else:
        assert (found["category_uid"], found["class_uid"]) == (2, 2004)
        is_crew = found["unmapped"]["type"].startswith("crew")
        assert found["finding_info"]["uid"] == (CREW if is_crew else alert()).id
        assert found["finding_info"]["title"]
        assert found["finding_info"]["analytic"]["type_id"] in (1, 3)


def test_an_ocsf_finding_is_created_updated_and_closed():
    lead = alert()
    life = [lead, alert(revision=2), verdict(lead), verdict(lead, "undone"), retraction(lead)]
    assert [event(one, "ocsf")["activity_id"] for one in life] == [1, 2, 3, 2, 3]
