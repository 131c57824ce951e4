"""Clients on grpcio, which call until they are refused.

Each call prints "served", "refused" or "lost: why".

    python3 grpc_client.py ADDRESS CLIENTS
"""

import os
import random
import sys
import threading
import time

import grpc

MOST_CALLS = 1000
REQUEST = b"\x10\x05"  # A SimpleRequest for 5 ms of work.


def send(call):
    try:
        call(REQUEST, timeout=20)
    except grpc.RpcError as err:
        # grpcio repeats a call that was not processed, and then finds no server.
        if "failed to connect to all addresses" in err.details():
            return "refused"
        return f"lost: {err.code()}: {err.details()}"
    return "served"


def visit(address):
    # Channels to one address would otherwise share a connection.
    options = [("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(address, options) as channel:
        call = channel.unary_unary("/grpc.testing.TestService/UnaryCall")
        for _ in range(MOST_CALLS):
            time.sleep(random.uniform(0, 0.4))
            outcome = send(call)
            os.write(1, f"{outcome}\n".encode())  # One write, so that lines do not mix.
            if outcome != "served":
                return


threads = [threading.Thread(target=visit, args=[sys.argv[1]]) for _ in range(int(sys.argv[2]))]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
