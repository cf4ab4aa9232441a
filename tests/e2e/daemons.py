"""A daemon in a scratch folder, and a plain Varlink client. The fixture is `daemons`."""

import json
import shutil
import socket
import subprocess
import tempfile
from datetime import datetime
from pathlib import Path

from harness import TACHO, tacho, wait_for

ALWAYS = "[Recording always]\nFrequency=199\nStacks=frame-pointers\nWindow=300ms\n"


def seconds(text):
    """An RFC 3339 time as seconds since the epoch."""
    return datetime.fromisoformat(text).timestamp()


class Connection:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(str(path))
        self.pending = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def send(self, method, more=False, fds=(), **parameters):
        method = method if "." in method else f"io.tacho.control.{method}"
        call = json.dumps({"method": method, "parameters": parameters, "more": more})
        data = call.encode() + b"\0"
        if rest := data[socket.send_fds(self.socket, [data], fds):]:
            self.socket.sendall(rest)

    def receive(self):
        """The next message, or None once the daemon has hung up."""
        while b"\0" not in self.pending:
            try:
                received = self.socket.recv(1 << 16)
            except ConnectionResetError:
                received = b""
            if not received:
                return None
            self.pending += received
        message, self.pending = self.pending.split(b"\0", 1)
        return json.loads(message)

    def replies(self):
        replies = [self.receive()]
        while replies[-1] and replies[-1].get("continues"):
            replies.append(self.receive())
        if not replies[-1]:
            raise ConnectionResetError("the daemon hung up")
        return replies

    def call(self, method, **parameters):
        self.send(method, **parameters)
        return self.replies()[-1]


class Daemon:
    """`settings` continue a [Daemon] section in which neither CPU nor disk is short."""

    def __init__(self, settings):
        # Not pytest's folder: a socket's path must be short, and other users must reach it.
        self.folder = Path(tempfile.mkdtemp(prefix="tacho-"))
        self.folder.chmod(0o755)
        self.socket, self.store = self.folder / "control", self.folder / "store"
        self.config, self.log_path = self.folder / "tacho.conf", self.folder / "log"
        self.process = None
        self.configure(settings)

    def configure(self, settings):
        self.config.write_text(f"[Daemon]\nSocket={self.socket}\nStateDirectory={self.store}\n"
                               f"CPUBudget=100%\nKeepFree=0\n{settings}")

    def launch(self, *wrapper, **options):
        """`wrapper` is a command that ends by executing its arguments."""
        command = [str(word) for word in (*wrapper, TACHO, "daemon", "--config", self.config)]
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, **options)

    def start(self, *wrapper, **options):
        self.launch(*wrapper, **options)
        wait_for(self.answers, "the daemon to answer")
        return self

    def answers(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.status()
        except (FileNotFoundError, ConnectionError):
            # A child that a killed daemon was just starting holds its socket for a moment.
            return None

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def remove(self):
        try:
            if self.process and self.process.returncode is None:
                self.stop()
        finally:
            if self.process:
                self.kill()
            shutil.rmtree(self.folder)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def connect(self):
        return Connection(self.socket)

    def call(self, method, **parameters):
        with self.connect() as connection:
            reply = connection.call(method, **parameters)
        assert "error" not in reply, reply
        return reply["parameters"]

    def tacho(self, command, *arguments, **options):
        return tacho(command, "--socket", self.socket, *arguments, **options)

    def json(self, command, *arguments, **options):
        return json.loads(self.tacho(command, "--json", *arguments, **options).stdout)

    def status(self):
        return self.call("Status")

    def recording(self, name="always"):
        return next(each for each in self.status()["recordings"] if each["name"] == name)

    def wait_for_state(self, state, name="always"):
        wait_for(lambda: self.recording(name)["state"] == state, f"{name} to be {state}")

    def windows(self, name="always"):
        return sorted((self.store / name).glob("*.perf.data"))

    def wait_for_windows(self, n, name="always"):
        """Waits until `n` more have been finished."""
        known = set(self.windows(name))
        wait_for(lambda: len(set(self.windows(name)) - known) >= n, f"{n} more windows of {name}")
        return self.windows(name)
