"""Connections and API destinations: their operations, and the requests that they make."""

import base64
import itertools
import json
import threading

import pytest
from delivery_support import (
    API_KEY,
    add_rule,
    arn,
    await_undelivered,
    destination,
    put,
    retries,
    undelivered,
)

from harness import Reply, wait_until
from harness.raw import refused

OAUTH = "OAUTH_CLIENT_CREDENTIALS"


def oauth(endpoint):
    client = {"ClientID": "id", "ClientSecret": "client-secret"}
    parameters = {"AuthorizationEndpoint": endpoint.url("/token"), "HttpMethod": "POST", "ClientParameters": client}
    return {"OAuthParameters": parameters}


def tokens(lifetime):
    numbers = itertools.count(1)
    return lambda _: Reply(200, {"access_token": f"token-{next(numbers)}", "expires_in": lifetime})


def await_state(server, state):
    wait_until(lambda: server.events.describe_connection(Name="hook")["ConnectionState"] == state, state)


def test_the_connections_parameters_win_over_the_targets(server, endpoint):
    shared = {
        "HeaderParameters": [{"Key": "X-Env", "Value": "a"}],
        "QueryStringParameters": [{"Key": "v", "Value": "1"}],
        "BodyParameters": [{"Key": "tenant", "Value": "t"}],
    }
    own = {"HeaderParameters": {"X-Env": "b", "X-Own": "c"}, "QueryStringParameters": {"v": "2"}}
    target = destination(server, endpoint.url(), auth=API_KEY | {"InvocationHttpParameters": shared}, HttpMethod="PUT")
    add_rule(server, target | {"HttpParameters": own, "InputPath": "$.detail"})
    put(server, {"n": 1})
    [request] = endpoint.wait_for(1)
    assert [request.headers[name] for name in ("X-Env", "X-Own", "X-Key")] == ["a", "c", "key-secret"]
    assert (request.method, request.query, request.json) == ("PUT", {"v": ["1"]}, {"n": 1, "tenant": "t"})


def test_values_from_an_event_stay_text(server, endpoint):
    parameters = {
        "PathParameterValues": ["$.detail.value"],
        "QueryStringParameters": {"q": "$.detail.value"},
        "HeaderParameters": {"X-Note": "$.detail.note"},
    }
    template = {"InputPathsMap": {"value": "$.detail.value"}, "InputTemplate": '{"text": "is <value>"}'}
    target = destination(server, endpoint.url("/orders/*"))
    add_rule(server, target | {"HttpParameters": parameters, "InputTransformer": template})
    value = 'a/b?c&d="e'
    put(server, {"value": value, "note": "n"})
    [request] = endpoint.wait_for(1)
    assert (request.path, request.query) == ("/orders/a%2Fb%3Fc%26d%3D%22e", {"q": [value]})
    assert (request.headers["X-Note"], request.json) == ("n", {"text": f"is {value}"})
    put(server, {"value": "v", "note": "n\r\nX-Admin: 1"})
    assert (await_undelivered(server)[0]["error_code"], len(endpoint.requests())) == ("INVALID_PARAMETER", 1)


def test_an_update_changes_only_what_it_names_and_survives_a_restart(server, endpoint):
    auth = {"BasicAuthParameters": {"Username": "user", "Password": "old"}}
    add_rule(server, destination(server, endpoint.url("/old"), kind="BASIC", auth=auth, Description="kept"))
    server.events.update_connection(Name="hook", AuthParameters={"BasicAuthParameters": {"Password": "new"}})
    server.events.update_api_destination(Name="hook", InvocationEndpoint=endpoint.url("/new"))
    server.restart()
    put(server)
    [request] = endpoint.wait_for(1, "/new")
    assert base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")) == b"user:new"
    described = server.events.describe_api_destination(Name="hook")
    assert (described["Description"], described["InvocationRateLimitPerSecond"]) == ("kept", 300)


def test_a_token_is_reused_until_it_is_refused(server, endpoint):
    endpoint.script("/token", tokens(3600))
    endpoint.script("/", 200, 401, 200)
    add_rule(server, destination(server, endpoint.url(), kind=OAUTH, auth=oauth(endpoint)))
    await_state(server, "AUTHORIZED")
    put(server)
    endpoint.wait_for(1, "/")
    put(server)
    sent = [request.headers["Authorization"] for request in endpoint.wait_for(3, "/")]
    assert sent == ["Bearer token-1", "Bearer token-1", "Bearer token-2"]


def test_a_token_that_is_about_to_expire_is_renewed_at_the_call(server, endpoint):
    endpoint.script("/token", tokens(30))
    add_rule(server, destination(server, endpoint.url(), kind=OAUTH, auth=oauth(endpoint)))
    await_state(server, "AUTHORIZED")
    put(server)
    assert endpoint.wait_for(1, "/")[0].headers["Authorization"] == "Bearer token-2"


def test_refused_credentials_deauthorize_the_connection_until_it_is_updated(server, endpoint):
    endpoint.script("/token", Reply(401, "client-secret is wrong"), 503, tokens(3600))
    destination(server, endpoint.url(), kind=OAUTH, auth=oauth(endpoint))
    await_state(server, "DEAUTHORIZED")
    assert server.events.describe_connection(Name="hook")["StateReason"].endswith("* is wrong")
    assert server.events.describe_api_destination(Name="hook")["ApiDestinationState"] == "INACTIVE"
    change = {"OAuthParameters": {"ClientParameters": {"ClientSecret": "other"}}}
    assert server.events.update_connection(Name="hook", AuthParameters=change)["ConnectionState"] == "AUTHORIZING"
    await_state(server, "AUTHORIZED")
    assert server.events.describe_api_destination(Name="hook")["ApiDestinationState"] == "ACTIVE"


def test_a_token_endpoint_that_is_away_ends_authorizing_and_is_asked_again(server, endpoint):
    endpoint.script("/token", 503)
    add_rule(server, destination(server, endpoint.url(), kind=OAUTH, auth=oauth(endpoint)))
    await_state(server, "DEAUTHORIZED")
    assert "503" in server.events.describe_connection(Name="hook")["StateReason"]
    assert len(endpoint.requests("/token")) >= 2
    put(server)
    server.restart()
    endpoint.script("/token", tokens(3600))
    await_state(server, "AUTHORIZED")
    assert "StateReason" not in server.events.describe_connection(Name="hook")
    endpoint.wait_for(1, "/")


def test_an_oauth_endpoint_that_is_no_url_shows_in_the_state(server, endpoint):
    parameters = oauth(endpoint)["OAuthParameters"] | {"AuthorizationEndpoint": "nowhere", "HttpMethod": "put"}
    destination(server, endpoint.url(), kind=OAUTH, auth={"OAuthParameters": parameters})
    await_state(server, "DEAUTHORIZED")
    with refused("ValidationException", "HttpMethod"):
        server.events.update_connection(Name="hook", AuthParameters={"OAuthParameters": {"HttpMethod": "PATCH"}})


def test_a_deauthorized_or_deleted_connection_makes_no_calls(server, endpoint):
    add_rule(server, destination(server, endpoint.url()))
    server.events.deauthorize_connection(Name="hook")
    assert "AuthParameters" not in server.events.describe_connection(Name="hook")
    put(server)
    await_undelivered(server)
    server.events.delete_connection(Name="hook")
    server.events.create_connection(Name="hook", AuthorizationType="API_KEY", AuthParameters=API_KEY)
    put(server)
    assert [event["error_code"] for event in await_undelivered(server, 2)] == ["NO_PERMISSIONS", "NO_RESOURCE"]
    assert endpoint.requests() == []


def test_secrets_show_nowhere_even_if_the_endpoint_echoes_them(server, endpoint):
    headers = [{"Key": "X-A", "Value": "header-secret", "IsValueSecret": True}, {"Key": "X-B", "Value": "plain"}]
    endpoint.script("/", lambda request: Reply(400, str(request.headers)))
    auth = API_KEY | {"InvocationHttpParameters": {"HeaderParameters": headers}}
    add_rule(server, destination(server, endpoint.url(), auth=auth))
    put(server)
    described = server.events.describe_connection(Name="hook")
    shown = str([await_undelivered(server), described, server.events.list_connections(), server.log])
    assert "X-B: plain" in shown and "key-secret" not in shown and "header-secret" not in shown


def test_the_rate_limit_is_shared_and_delays_events_until_they_are_too_old(start_server, endpoint):
    server = start_server("--test-clock")
    target = destination(server, endpoint.url(), InvocationRateLimitPerSecond=1) | retries(age=120)
    for name in ("orders", "refunds"):
        add_rule(server, target, name=name)
    ids = put(server, count=100) + put(server, source="refunds", count=100)
    server.advance(30)
    assert 30 <= len(endpoint.requests()) < 100
    server.advance(300)
    sent, late = [request.json["id"] for request in endpoint.requests()], undelivered(server)
    assert 119 <= len(sent) < 200
    assert sorted(sent + [event["id"] for event in late]) == sorted(ids)
    causes = {(event["error_code"], event["exhausted_retry_condition"]) for event in late}
    assert causes == {("THROTTLING", "MaximumEventAgeInSeconds")}


def test_a_silent_endpoint_times_out(start_server, endpoint):
    server, release = start_server(config="[limits]\ndestination_timeout_seconds = 1"), threading.Event()
    endpoint.script("/", Reply(hold=release))
    add_rule(server, destination(server, endpoint.url()) | retries(0))
    put(server)
    [event] = await_undelivered(server)
    release.set()
    assert (event["error_code"], event["exhausted_retry_condition"]) == ("UNKNOWN", "MaximumRetryAttempts")
    assert event["error_message"].startswith("Unable to invoke ApiDestination endpoint: ")


def test_lists_are_filtered_and_paged(server, endpoint):
    for name in ("a1", "a2", "b"):
        destination(server, endpoint.url(), name)
    connection = server.events.deauthorize_connection(Name="b")["ConnectionArn"]
    first = server.events.list_connections(NamePrefix="a", Limit=1)
    second = server.events.list_connections(NamePrefix="a", NextToken=first["NextToken"])
    by_state = server.events.list_connections(ConnectionState="DEAUTHORIZED")
    assert [one["Name"] for page in (first, second, by_state) for one in page["Connections"]] == ["a1", "a2", "b"]
    [only] = server.events.list_api_destinations(ConnectionArn=connection)["ApiDestinations"]
    assert (only["Name"], only["ApiDestinationState"]) == ("b", "INACTIVE")
    server.events.delete_api_destination(Name="b")
    assert len(server.events.list_api_destinations()["ApiDestinations"]) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"AuthorizationType": "BASIC"},
        {"AuthParameters": {}},
        {"AuthParameters": {"ApiKeyAuthParameters": {"ApiKeyName": "Host", "ApiKeyValue": "v"}}},
        {"AuthParameters": API_KEY | {"InvocationHttpParameters": {"HeaderParameters": [{"Key": "X-A"}]}}},
        {"KmsKeyIdentifier": "alias/mine"},
    ],
)
def test_a_connection_that_could_not_work_is_refused(server, change):
    with refused("ValidationException"):
        server.events.create_connection(
            **{"Name": "c", "AuthorizationType": "API_KEY", "AuthParameters": API_KEY} | change
        )


def test_an_api_key_name_that_is_no_header_name_fails_each_call(server, endpoint):
    auth = {"ApiKeyAuthParameters": {"ApiKeyName": "Two Words", "ApiKeyValue": "v"}}
    add_rule(server, destination(server, endpoint.url(), auth=auth))
    put(server)
    [event] = await_undelivered(server)
    assert 'ApiKeyName "Two Words" is not a valid header name' in str(event)
    assert endpoint.requests() == []


def test_a_destination_needs_a_new_name_a_url_and_a_connection_of_its_own_account(server, endpoint):
    destination(server, endpoint.url())
    connection = server.events.describe_connection(Name="hook")["ConnectionArn"]
    request = {"Name": "new", "ConnectionArn": connection, "InvocationEndpoint": endpoint.url(), "HttpMethod": "GET"}
    with refused("ResourceAlreadyExistsException"):
        server.events.create_api_destination(**request | {"Name": "hook"})
    with refused("ValidationException", "InvocationEndpoint"):
        server.events.create_api_destination(**request | {"InvocationEndpoint": "nowhere"})
    with refused("ResourceNotFoundException"):
        server.client("events", account="222222222222").create_api_destination(**request)


def test_a_log_group_is_lines_of_json_in_the_servers_log(server):
    template = {"InputPathsMap": {"t": "$.time", "m": "$.detail.m"}, "InputTemplate": '{"timestamp":<t>,"message":<m>}'}
    add_rule(server, {"Arn": arn("logs", "log-group:/audit"), "InputTransformer": template})
    put(server, {"m": "one\ntwo"})
    line = wait_until(lambda: next((line for line in server.log.splitlines() if "logGroup" in line), None))
    entry = json.loads(line[line.index("{") :])
    assert (entry["logGroup"], entry["message"]) == ("/audit", "one\ntwo")


def test_a_targets_parameters_are_limited_in_number_and_size(server, endpoint):
    target, headers = destination(server, endpoint.url()), {f"X-{number}": "$.detail" for number in range(100)}
    with refused("ValidationException"):
        add_rule(server, target | {"HttpParameters": {"HeaderParameters": headers | {"X-More": "a"}}})
    add_rule(server, target | {"HttpParameters": {"HeaderParameters": headers}})
    put(server, {"text": "x" * 100_000})
    assert (await_undelivered(server)[0]["error_code"], endpoint.requests()) == ("INVALID_PARAMETER", [])


def test_connections_and_destinations_have_quotas(start_server, endpoint):
    server = start_server(config="[limits]\nevent_connections = 2\napi_destinations = 1")
    destination(server, endpoint.url(), "a")
    for name in ("b", "c"):
        with refused("LimitExceededException"):
            destination(server, endpoint.url(), name)
    assert [connection["Name"] for connection in server.events.list_connections()["Connections"]] == ["a", "b"]
