"""As much of the Hub's HTTP interface as the real client needs to publish and to load a model."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml
from huggingface_hub.repocard import REGEX_YAML_BLOCK

WRITE_TOKEN, READ_TOKEN = "hf_loopback_write", "hf_loopback_read"
API = re.compile(
    r"/api/(?P<kind>model|space)s/(?P<name>[^/]+/[^/]+)/?(?P<action>[^/]*)/?(?P<rest>.*)"
)
FILE = re.compile(r"/(?P<name>[^/]+/[^/]+)/resolve/[^/]+/(?P<path>.+)")


def card_errors(text):
    """What the real Hub refuses in a card's metadata."""
    try:
        metadata = yaml.safe_load(block[2]) if (block := REGEX_YAML_BLOCK.search(text)) else {}
    except yaml.YAMLError as error:
        return [f"Invalid YAML in README.md: {error}"]
    results = [result for model in metadata.get("model-index", []) for result in model["results"]]
    names = [*metadata.get("datasets", []), *(result["dataset"]["type"] for result in results)]
    pattern = re.compile(r"(?:[\w-]+/)?[\w.-]+", re.ASCII)
    return [
        f"dataset.type {name!r} fails to match" for name in names if not pattern.fullmatch(name)
    ]


@dataclass
class Repository:
    private: bool = False
    files: dict = field(default_factory=dict)
    commits: int = 0
    branches: set = field(default_factory=lambda: {"main"})

    @property
    def sha(self):
        return hashlib.sha1(f"{id(self)} {self.commits}".encode()).hexdigest()


class LoopbackHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # (kind, name) -> Repository
        self.requests = []
        self.refuse_commits = False
        self.has_paid_plan = True

    def files(self, name, kind="model"):
        return self.repositories[kind, name].files


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def fail(self, status, message, **headers):
        self.reply({"error": message}, status, X_Error_Message=message, **headers)

    def route(self):
        path = unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(path)
        may_write = self.headers.get("Authorization") == f"Bearer {WRITE_TOKEN}"
        if path == "/api/validate-yaml":
            errors = [{"message": m} for m in card_errors(json.loads(body)["content"])]
            return self.reply({"errors": errors}, 400 if errors else 200)
        if path == "/api/repos/create":
            return self.create(json.loads(body), may_write)
        match = API.fullmatch(path) or FILE.fullmatch(path)
        parts = match.groupdict() if match else {}
        repository = self.server.repositories.get((parts.get("kind", "model"), parts.get("name")))
        is_known = self.headers.get("Authorization") in (
            f"Bearer {t}" for t in (WRITE_TOKEN, READ_TOKEN)
        )
        if not is_known and (repository is None or repository.private):
            return self.fail(401, "Invalid username or password.", X_Error_Code="RepoNotFound")
        if repository is None:
            return self.fail(404, "No such repository", X_Error_Code="RepoNotFound")
        if "path" in parts:
            return self.download(repository, parts["path"])
        if (self.command == "POST" or parts["rest"] == "write") and not may_write:
            return self.fail(403, "This token cannot write")
        return self.api(repository, parts, body)

    do_GET = do_HEAD = do_POST = route

    def create(self, request, may_write):
        kind, name = (
            request.get("type", "model"),
            f"{request.get('organization') or 'tester'}/{request['name']}",
        )
        url = f"{self.server.url}/{'spaces/' if kind == 'space' else ''}{name}"
        if (kind, name) in self.server.repositories:
            return self.reply({"error": "It exists", "url": url}, 409)
        if not may_write:
            return self.fail(403, "This token cannot write")
        if not re.fullmatch(r"\w(?:[\w.-]{0,94}\w)?", request["name"], re.ASCII):
            return self.fail(400, "Only regular characters and '-', '_', '.' are accepted")
        if request.get("sdk") in ("gradio", "docker") and not self.server.has_paid_plan:
            return self.fail(402, "Payment required")
        private = bool(request.get("private")) or request.get("visibility") == "private"
        self.server.repositories[kind, name] = Repository(private)
        return self.reply({"url": url})

    def download(self, repository, path):
        if path not in repository.files:
            return self.fail(
                404, "No such file", X_Error_Code="EntryNotFound", X_Repo_Commit=repository.sha
            )
        content = repository.files[path]
        return self.reply(
            content, X_Repo_Commit=repository.sha, ETag=f'"{hashlib.sha1(content).hexdigest()}"'
        )

    def api(self, repository, parts, body):
        if parts["action"] == "branch":
            repository.branches.add(parts["rest"])
        if parts["action"] in ("preupload", "commit") and parts["rest"] not in repository.branches:
            return self.fail(404, "Invalid rev id", X_Error_Code="RevisionNotFound")
        if parts["action"] == "preupload":
            files = json.loads(body)["files"]
            return self.reply(
                {
                    "files": [
                        {"path": f["path"], "uploadMode": "regular", "shouldIgnore": False}
                        for f in files
                    ]
                }
            )
        if parts["action"] == "commit":
            return self.commit(repository, parts["name"], body)
        if parts["action"] == "tree":
            if "/" in parts["rest"]:
                return self.fail(404, "No such folder", X_Error_Code="EntryNotFound")
            return self.reply(
                [
                    {"type": "file", "path": p, "size": len(c), "oid": "0"}
                    for p, c in repository.files.items()
                ]
            )
        siblings = [{"rfilename": path} for path in repository.files]
        return self.reply(
            {
                "id": parts["name"],
                "sha": repository.sha,
                "private": repository.private,
                "siblings": siblings,
            }
        )

    def commit(self, repository, name, body):
        if self.server.refuse_commits:
            return self.fail(403, "Storage limit reached")
        entries = [e["value"] for e in map(json.loads, body.splitlines()) if e["key"] == "file"]
        files = {entry["path"]: base64.b64decode(entry["content"]) for entry in entries}
        if errors := card_errors(files.get("README.md", b"").decode()):
            return self.fail(400, errors[0].encode("ascii", "replace").decode())
        repository.files |= files
        repository.commits += 1
        url = f"{self.server.url}/{name}/commit/{repository.sha}"
        return self.reply({"commitUrl": url, "commitOid": repository.sha})
