"""TLS to functions, API destinations and remotes."""

import contextlib

import pytest
from botocore.exceptions import ClientError

from harness import Endpoint, Reply, create_queue, queue_arn, receive
from harness.functions import ROLE, emit, invoke, route


@pytest.fixture
def trusting(authority):
    return f'[tls]\nca_bundle = "{authority.certificate}"\n'


def test_functions_and_destinations_are_reached_with_a_private_authority(start_server, loopback, trusting):
    with contextlib.closing(Endpoint(loopback.context)) as endpoint:
        endpoint.script("/function", Reply(body={"is": "secure"}))
        server = start_server("--function", f"f={endpoint.url('/function')}", config=trusting)
        assert invoke(server.client("lambda"), "f") == {"is": "secure"}

        key = {"ApiKeyAuthParameters": {"ApiKeyName": "X-Key", "ApiKeyValue": "k"}}
        connection = server.events.create_connection(Name="c", AuthorizationType="API_KEY", AuthParameters=key)
        hook = server.events.create_api_destination(
            Name="d", ConnectionArn=connection["ConnectionArn"], InvocationEndpoint=endpoint.url("/d"), HttpMethod="PUT"
        )
        route(server, "orders", hook["ApiDestinationArn"], RoleArn=ROLE)
        emit(server, "orders", {"n": 1})
        assert endpoint.wait_for(1, "/d")[0].json["detail"] == {"n": 1}


def test_a_remote_is_reached_with_a_private_authority(start_server, start_tls_server, trusting):
    far, account = start_tls_server(), "222222222222"
    sqs = far.client("sqs", account=account)
    url = create_queue(sqs, "orders")
    keys = f'access_key_id = "{account}"\nsecret_access_key = "test"\n'
    server = start_server(config=f'{trusting}[[remotes]]\naccount = "{account}"\nendpoint = "{far.url}"\n{keys}')
    route(server, "orders", queue_arn(sqs, url), InputPath="$.detail")
    emit(server, "orders", {"n": 1})
    assert receive(sqs, url)[0]["Body"].replace(" ", "") == '{"n":1}'


@pytest.mark.parametrize("fault", ["UnknownIssuer", "not valid for name"])
def test_nothing_is_sent_to_a_peer_that_fails_verification(start_server, issue, authority, trusting, fault):
    peers = {
        "UnknownIssuer": issue("stranger", issue("unknown"), "IP:127.0.0.1"),
        "not valid for name": issue("elsewhere", authority, "DNS:elsewhere.test"),
    }
    with contextlib.closing(Endpoint(peers[fault].context)) as endpoint:
        server = start_server("--function", f"f={endpoint.url()}", config=trusting)
        with pytest.raises(ClientError, match=fault):
            invoke(server.client("lambda"), "f")
        assert endpoint.requests() == []
