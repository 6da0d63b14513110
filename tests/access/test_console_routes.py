"""The console's files, its sessions, and the routes that only it needs."""

import contextlib
import hmac
import json
import re
from urllib.parse import urlencode

import pytest
from access_support import ADMIN, ADMIN_ENV, OTHER, Key, allow, control, deny, replace_config, send, tables
from botocore.awsrequest import AWSRequest

from harness import ACCOUNT, REGION, create_queue, queue_arn, redrive_policy, wait_until

USER = Key("user")
RULES = f"arn:aws:events:{REGION}:{ACCOUNT}:rule/"


def get(server, path, **headers):
    with contextlib.closing(server.connect()) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def answer(server, key, path, body=None):
    status, text = control(server, key, path, body)
    assert status == 200, text
    return json.loads(text)


def sign_in(server, key):
    session = answer(server, key, "/session/start")["id"]
    return Key(session, secret=hmac.new(key.secret.encode(), session.encode(), "sha256").hexdigest())


def is_live(server, session):
    return control(server, session, "/session/describe")[0] == 200


def test_only_the_consoles_own_files_are_open(start_with_keys):
    server = start_with_keys()
    status, headers, body = get(server, "/console")
    assert (status, b"/console/main.js" in body) == (200, True)
    for directive in ("default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "trusted-types 'none'"):
        assert directive in headers["Content-Security-Policy"]
    assert get(server, "/console", **{"If-None-Match": headers["ETag"]})[0] == 304
    outside = "../../outbound/src/function/runtimes/node.js"
    for path in (f"/{outside}", "/" + outside.replace("/", "%2F"), "/../_queuebridge/map", "s?Action=ListQueues"):
        assert get(server, f"/console{path}")[0] == 404, path


def test_a_session_outlives_a_restart_and_ends_after_twelve_hours(start_with_keys):
    server = start_with_keys(USER, args=["--test-clock"])
    session = sign_in(server, USER)
    server.restart()
    ADMIN.cli(server, "clock", "advance", "11h")
    assert is_live(server, session)
    assert control(server, session, "/session/start")[0] == 400
    ADMIN.cli(server, "clock", "advance", "1h")
    assert control(server, session, "/session/describe")[1].startswith("ExpiredToken")


def test_only_its_own_key_ends_a_session_by_signing_out_or_with_a_new_secret(start_with_keys):
    server = start_with_keys(USER)
    first, second = sign_in(server, USER), sign_in(server, USER)
    answer(server, ADMIN, "/session/end", {"id": first.id})
    assert is_live(server, first)
    answer(server, first, "/session/end", {"id": first.id})
    assert (is_live(server, first), is_live(server, second)) == (False, True)
    replace_config(server, tables(Key(USER.id, secret="another")))
    wait_until(lambda: not is_live(server, second))


def assume(server, key, role):
    query = urlencode({"Action": "AssumeRole", "RoleArn": role, "RoleSessionName": "session"})
    status, text = send(server, key.sign(AWSRequest("GET", f"{server.url}/?{query}"), "sts"))
    assert status == 200, text
    issued = dict(re.findall(r"<(\w+)>([^<]+)<", text))
    return Key(issued["AccessKeyId"], secret=issued["SecretAccessKey"], token=issued["SessionToken"])


def test_signing_out_ends_the_sessions_of_roles_that_stem_from_it(start_with_keys):
    server = start_with_keys(USER)
    trust = {"Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}]}
    role = ADMIN.client(server, "iam").create_role(RoleName="r", AssumeRolePolicyDocument=json.dumps(trust))["Role"]
    session = sign_in(server, USER)
    child = assume(server, session, role["Arn"])
    stemming = [child, assume(server, child, role["Arn"]), assume(server, session, role["Arn"] + "-never-created")]
    unrelated = assume(server, USER, role["Arn"])
    assert all(is_live(server, key) for key in stemming)
    answer(server, session, "/session/end", {"id": session.id})
    assert [is_live(server, key) for key in (*stemming, unrelated)] == [False, False, False, True]


def test_a_session_starts_and_ends_on_every_node_at_once(start_server, new_database):
    options = {"store": new_database(), "config": tables(USER), "env": ADMIN_ENV}
    first, second = start_server(**options), start_server(**options)
    for here, there in [(first, second), (second, first)] * 5:
        session = sign_in(here, USER)
        assert is_live(there, session)
        answer(there, session, "/session/end", {"id": session.id})
        assert not is_live(here, session)


def test_a_queues_policy_is_changed_only_by_a_key_that_may_set_it(start_with_keys):
    sender, stranger = Key("sender", statements=[allow("sqs:SendMessage")]), Key("stranger", account=OTHER)
    server = start_with_keys(sender, stranger, USER)
    sqs = ADMIN.client(server, "sqs")
    request = {"queue": queue_arn(sqs, create_queue(sqs, "q")), "source_arn": f"{RULES}r"}
    for key in (sender, stranger):
        assert control(server, key, "/queues/admit", request)[1].startswith("AccessDenied")
    assert answer(server, USER, "/queues/admit", request) == {"is_changed": True}


def test_a_keys_oldest_session_makes_room_for_its_hundred_and_first(start_with_keys):
    server = start_with_keys(USER, args=["--test-clock"])
    other, oldest = sign_in(server, ADMIN), sign_in(server, USER)
    ADMIN.cli(server, "clock", "advance", "1s")
    later = [sign_in(server, USER) for _ in range(100)]
    assert [is_live(server, session) for session in (other, oldest, later[0])] == [True, False, True]


def test_the_map_tells_only_what_the_key_may_list_or_describe(start_with_keys):
    lister = Key("lister", statements=[allow("sqs:ListQueues")])
    reader = Key("reader", statements=[allow("sqs:GetQueueAttributes", "arn:aws:sqs:*:*:source")])
    server = start_with_keys(lister, reader)
    sqs = ADMIN.client(server, "sqs")
    create_queue(sqs, "source", RedrivePolicy=redrive_policy(sqs, create_queue(sqs, "dlq"), 1))

    def seen_by(key):
        found = answer(server, key, "/map", {"region": REGION})
        return [node["arn"].split(":")[-1] for node in found["nodes"]], len(found["edges"]), found["scopes"]

    assert seen_by(ADMIN) == (["dlq", "source", "event-bus/default"], 1, [[ACCOUNT, REGION]])
    assert seen_by(lister) == (["dlq", "source"], 0, [[ACCOUNT, REGION]])
    assert seen_by(reader) == (["source"], 1, [])


def test_many_rules_share_one_statement_and_a_denial_stays(server):
    banned = deny("sqs:SendMessage", Principal="*", Condition={"ArnEquals": {"aws:SourceArn": f"{RULES}banned"}})
    url = create_queue(server.sqs, "dlq", Policy={"Statement": [banned]})

    def admit(source):
        return control(server, None, "/queues/admit", {"queue": queue_arn(server.sqs, url), "source_arn": source})

    sources = [f"{RULES}{number}" for number in range(30)]
    assert {admit(source) for source in sources} == {(200, '{"is_changed":true}')}
    assert admit(sources[0]) == (200, '{"is_changed":false}')
    for source in (f"{RULES}banned", f"{RULES}*", RULES.replace(ACCOUNT, "1" * 12) + "theirs", "text"):
        assert admit(source)[0] == 400, source
    policy = server.sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["Policy"])["Attributes"]["Policy"]
    kept, added = json.loads(policy)["Statement"]
    assert (kept, added["Condition"]) == (banned, {"ArnEquals": {"aws:SourceArn": sources}})


@pytest.mark.parametrize(
    ("trial", "error"),
    [
        ({"event": "[" * 100_000}, "event_error"),
        ({"pattern": json.dumps({"a": ["x" * 5000]})}, "pattern_error"),
        ({"template": json.dumps("x" * 9000)}, "template_error"),
        ({"template": "1", "paths": {f"p{number}": "$.a" for number in range(101)}}, "template_error"),
    ],
    ids=["event", "pattern", "template", "paths"],
)
def test_the_sandbox_refuses_each_part_past_its_limit(server, trial, error):
    outcome = answer(server, None, "/sandbox", {"event": "{}"} | trial)
    assert [name for name, value in outcome.items() if value is not None] == [error]
