"""Java and Kafka's jars: fetched once, and found without a network from then on."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from gapmend.models.errors import GapmendError

KAFKA_VERSION = "4.4.0"
_OLDEST_JAVA = 17


def find_java() -> Path:
    """This machine's Java if it is new enough, or else a runtime that is downloaded once."""
    from jgo.util.java import JavaLocator, JavaSource

    try:
        return Path(JavaLocator(JavaSource.AUTO, java_vendor="adoptium").locate(_OLDEST_JAVA))
    except (LookupError, OSError, RuntimeError):
        raise GapmendError(
            f"the local Kafka needs Java {_OLDEST_JAVA} or newer, and none could be found or "
            "downloaded; install one, or set JAVA_HOME"
        ) from None


def find_jars() -> Path:
    """The folder that holds all of Kafka's jars. It appears whole or not at all."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gapmend"
    folder = cache / f"kafka-{KAFKA_VERSION}"
    if folder.exists():
        return folder
    print(f"Fetching Apache Kafka {KAFKA_VERSION} (45 MB, once) into {cache}", file=sys.stderr)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache) as scratch:
            staged = Path(scratch, "jars")
            staged.mkdir()
            for jar in _download(Path(scratch, "maven")):
                jar.rename(staged / jar.name)
            staged.rename(folder)
    except (OSError, RuntimeError) as error:
        # Another process may have got there first.
        if not folder.exists():
            cause = " ".join(str(error).split())[:200]
            raise GapmendError(f"cannot fetch Apache Kafka from Maven Central: {cause}") from None
    return folder


def _download(repository: Path) -> list[Path]:
    # A repository of our own, since jgo would take an interrupted download for a whole file.
    from jgo.maven import MavenContext

    maven = MavenContext(repo_cache=repository)
    kafka = maven.create_dependency(f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}")
    _, needed = maven.resolver.resolve([kafka])
    artifacts = [kafka.artifact]
    artifacts += [entry.artifact for entry in needed if entry.scope in ("compile", "runtime")]
    # Resolved together with Kafka, the logging bridge would pull in an older kafka-clients.
    log4j = next(artifact.version for artifact in artifacts if artifact.artifactId == "log4j-core")
    bridge = maven.create_dependency(f"org.apache.logging.log4j:log4j-slf4j-impl:{log4j}")
    return [artifact.resolve() for artifact in [*artifacts, bridge.artifact]]
