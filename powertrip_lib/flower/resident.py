"""Runs a ClientApp beside a SuperNode that has `--isolation process`, and stays between messages.

Flower starts a new Python for every message. Loading torch takes seconds, and all the sites of an emulated
federation would do it at once on one computer's cores, which would drown what is being measured.

    python -m powertrip_lib.flower.resident HOST:PORT MODULE
"""

import sys
import time
from importlib import import_module
from typing import Any

from flwr.app import Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode, SubStatus
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor
from flwr.supercore.retry import make_simple_http_retry_invoker
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

POLL_S = 0.4


def serve(address: str, app: ClientApp) -> None:
    """Answer the SuperNode's messages for ever."""
    with _client(address) as client:
        while True:
            if token := client.AcquireTask(AcquireTaskRequest(supported_task_types=[TaskType.CLIENT_APP])).token:
                with _client(address, RuntimeTokenHttpInterceptor(token)) as for_task:
                    _answer(for_task, app)
            else:
                time.sleep(POLL_S)


def _answer(client: RuntimeHttpClient, app: ClientApp) -> None:
    heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(client))
    heartbeat.start()
    message, context, _, _ = pull_task_input(client)
    try:
        reply = app(message, context)
    except Exception as error:
        reply = Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, str(error) or repr(error)), reply_to=message)
    push_message(client, reply, context)
    heartbeat.stop()
    push_task_output(client, context, SubStatus.COMPLETED, "")


def _client(address: str, *interceptors: Any) -> RuntimeHttpClient:
    retry = make_simple_http_retry_invoker()
    return RuntimeHttpClient.from_server_address(address, True, None, interceptors=interceptors, retry_invoker=retry)


if __name__ == "__main__":
    import_module("powertrip_lib.training.trainer")  # now, and not in the first round
    serve(sys.argv[1], import_module(sys.argv[2]).app)
