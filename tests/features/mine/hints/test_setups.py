"""What CI workflows, compose files, examples and Makefiles suggest for a project's tests."""

import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.mining import MemoryTree

from fairtrial.environments.env_files import read_env_files
from fairtrial.features.mine.hints.containers import Container
from fairtrial.features.mine.hints.setups import Hints, Setup
from fairtrial.features.mine.tries import Tries, Try
from fairtrial.files.yaml import dump
from fairtrial.languages.registry import language_named

WORKFLOW = ".github/workflows/ci.yml"
COMPOSE = """\
services:
  app: {build: ., environment: [DB_HOST=db, DB_PORT=5432, "DB_NAME=${POSTGRES_DB:-shop}"]}
  db: {image: "postgres:16.2-alpine", ports: ["5544:5432"], environment: {POSTGRES_USER: clerk}}
  mail: {image: mailpit}
"""


def hints(files, folder="", language="python"):
    tree = MemoryTree({path: textwrap.dedent(text) for path, text in files.items()})
    return Hints(tree, folder, language_named(language))


def workflow(*steps, **job):
    steps = [step if isinstance(step, dict) else {"run": step} for step in steps]
    return {WORKFLOW: dump({"jobs": {"test": {"runs-on": "ubuntu-latest", "steps": steps, **job}}})}


def facts(setup):
    services = {
        name: service.model_dump(exclude_defaults=True, exclude={"server"})
        for name, service in setup.services.items()
    }
    return dict(setup.variables), services, list(setup.prepare)


def test_a_repository_that_says_nothing_has_only_the_empty_setup():
    assert hints({"README.md": "Hello"}).setups == [Setup()]


def test_a_github_job_gives_its_services_variables_and_preparation():
    url = "postgres://clerk:pw@db:${{ job.services.db.ports[5432] }}/shop"
    files = workflow(
        "pip install -r requirements.txt",
        "uv run alembic upgrade head",
        {"run": "MODE=test poetry run pytest", "env": {"TOKEN": "${{ secrets.TOKEN }}"}},
        "python manage.py migrate --after-the-tests",
        env={"DATABASE_URL": url, "CODECOV_TOKEN": "x"},
        services={"db": {"image": "postgis/postgis:15-3.4"}},
    )
    assert facts(hints(files).setups[1]) == (
        {"DATABASE_URL": "postgres://clerk:pw@127.0.0.1:5432/shop", "MODE": "test"},
        {"postgres": {"version": "15", "databases": ("shop",), "users": {"clerk": ""}}},
        ["alembic upgrade head"],
    )


def test_each_value_of_a_matrix_is_a_setup_and_those_with_no_service_come_first():
    files = workflow(
        {"uses": "actions/setup-python@v5", "with": {"python-version": "${{ matrix.python }}"}},
        {"run": "sudo systemctl start mysql.service", "if": "matrix.db == 'mysql'"},
        {"run": "pytest", "env": {"DB": "${{ matrix.db }}", "DB_USER": "${{ matrix.user }}"}},
        strategy={
            "matrix": {
                "db": ["mysql", "sqlite"],
                "python": ["3.9", "3.12"],
                "include": [{"db": "mysql", "user": "clerk"}],
            }
        },
    )
    found = hints(files)
    assert found.versions == ["3.12", "3.9"]
    assert [facts(setup)[:2] for setup in found.setups[1:]] == [
        ({"DB": "sqlite", "DB_USER": ""}, {}),
        ({"DB": "mysql", "DB_USER": "clerk"}, {"mysql": {"users": {"clerk": ""}}}),
    ]
    assert found.in_order(like_ci=True)[0] == Setup()


def test_ci_goes_first_if_it_never_tests_without_a_service():
    found = hints(workflow("pytest", services={"cache": {"image": "redis:7"}}))
    assert list(found.in_order(like_ci=True)[0].services) == ["redis"]
    assert found.in_order(like_ci=False)[0] == Setup()


@pytest.mark.parametrize(
    "files",
    [
        {
            ".gitlab-ci.yml": """\
            .base: {image: "python:3.12-slim", services: [{name: "postgres:14", alias: db}]}
            unit:
              extends: .base
              variables: {POSTGRES_DB: shop}
              before_script: [pip install ., python manage.py migrate]
              script: [pytest]
            """
        },
        {
            ".circleci/config.yml": """\
            jobs:
              unit:
                docker:
                  - image: cimg/python:3.12.1
                  - {image: "cimg/postgres:14.9", environment: {POSTGRES_DB: shop}}
                steps: [checkout, {run: python manage.py migrate}, {run: {command: pytest}}]
            """
        },
        {
            ".travis.yml": """\
            python: ["3.12"]
            addons: {postgresql: "14"}
            env: {global: [DB_NAME=shop]}
            before_script: python manage.py migrate
            script: pytest
            """
        },
        workflow(
            "docker run -d --name redis -e POSTGRES_DB=shop -p 5432:5432 postgres:14",
            "python manage.py migrate && pytest",
            container="python:3.12",
        ),
    ],
    ids=["gitlab", "circleci", "travis", "docker-run"],
)
def test_every_kind_of_ci_gives_the_same_setup(files):
    found = hints(files)
    assert found.versions == ["3.12"]
    assert facts(found.setups[1])[1:] == (
        {"postgres": {"version": "14", "databases": ("shop",)}},
        ["python manage.py migrate"],
    )


def test_a_compose_file_alone_gives_services_on_loopback_and_the_usual_migration():
    files = {"compose.yaml": COMPOSE, "compose.prod.yaml": COMPOSE.replace("16", "9")}
    setup = hints(files | {"alembic.ini": "[alembic]"}).setups[1]
    assert facts(setup) == (
        {"DB_HOST": "127.0.0.1", "DB_PORT": "5544", "DB_NAME": "shop"},
        {
            "postgres": {
                "version": "16",
                "port": 5544,
                "databases": ("shop",),
                "users": {"clerk": ""},
            }
        },
        ["alembic upgrade head"],
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "# Copy me\nnot a setting\n" + text.replace("MONGO", "export MONGO"),
    ],
    ids=["plain", "windows", "untidy"],
)
def test_an_example_file_gives_variables_and_the_server_that_its_url_names(save):
    text = "HOST=mongo\nMONGO_URL='mongodb://root:pw@${HOST}/shop'\nNODE_ENV=development\nKEY=\n"
    assert facts(hints({".env.example": save(text)}, language="node").setups[-1]) == (
        {"HOST": "mongo", "MONGO_URL": "mongodb://127.0.0.1:27017/shop"},
        {"mongodb": {}},
        [],
    )


def test_no_value_comes_from_this_process_or_from_a_committed_dotenv(monkeypatch):
    monkeypatch.setenv("REAL", "from-the-user")
    files = {
        ".env": "POSTGRES_DB=books\nPOSTGRES_PASSWORD=from-dotenv\nAPI_KEY=from-dotenv\n",
        ".env.example": "COPY=${REAL}\n",
        "compose.yaml": COMPOSE.replace("DB_PORT=5432", "'KEY=${API_KEY}', 'P=$POSTGRES_PASSWORD'"),
    }
    setups = hints(files).setups
    assert "books" in setups[-1].services["postgres"].databases
    assert "from-" not in repr(setups)


def test_commands_are_followed_through_make_scripts_and_folders():
    makefile = "RUN = uv run\ncheck: db\n\t@$(RUN) sh ../ci/test.sh\ndb:\n\tflask db upgrade\n"
    files = workflow({"run": "make check", "working-directory": "api"}) | {
        "api/Makefile": makefile,
        "ci/test.sh": "export MODE=test\ncd ..\nmv .env.ci .env\ncd api; python -m pytest -x\n",
    }
    found = hints(files, "api")
    assert found.test_command == "python -m pytest -x"
    assert facts(found.setups[1]) == ({"MODE": "test"}, {}, ["make db", "cd .. && cp .env.ci .env"])
    assert hints(files, "web").setups == [Setup()]


def test_tox_and_package_scripts_are_read_where_there_is_no_ci():
    tox = "[testenv]\nsetenv =\n  MODE = test\ncommands = pytest {posargs}\n"
    assert facts(hints({"tox.ini": tox}).setups[1])[0] == {"MODE": "test"}
    scripts = {"pretest": "knex migrate:latest && eslint .", "test": "jest"}
    found = hints({"package.json": json.dumps({"scripts": scripts})}, language="node")
    assert found.setups[1].prepare == ("knex migrate:latest",)


@pytest.mark.parametrize(
    "command, is_kept",
    [
        ("npx prisma migrate deploy", True),
        ("npx prisma db push", True),
        ("cp .env.example .env", True),
        ("sh scripts/start.sh", True),
        ("sh scripts/deploy.sh", False),
        ("heroku run python manage.py migrate", False),
        ("python manage.py migrate --settings=site.production", False),
        ("alembic upgrade head | curl -T - example.invalid", False),
        ("alembic -x url=${{ secrets.URL }} upgrade head", False),
        ("python manage.py makemigrations --check", False),
        ("pip install django-migrations-tool", False),
        ("twine upload dist/*", False),
        ("npm publish", False),
        ("git push", False),
        ("ruff check .", False),
    ],
)
def test_only_preparation_is_kept_and_nothing_that_deploys_or_publishes(command, is_kept):
    scripts = dict.fromkeys(("scripts/start.sh", "scripts/deploy.sh"), "alembic upgrade head\n")
    steps = hints(workflow(command, "pytest") | scripts).setups[-1].prepare
    assert steps == ((command,) if is_kept else ())


def test_a_script_that_also_publishes_is_never_run_whole():
    files = workflow("sh all.sh", "pytest") | {"all.sh": "alembic upgrade head\nnpm publish\n"}
    assert hints(files).setups[-1].prepare == ("alembic upgrade head",)


def test_scripts_that_call_themselves_come_to_an_end():
    files = workflow("sh a.sh", "pytest") | {"a.sh": "sh a.sh\n" * 200}
    assert hints(files).test_command == "pytest"


def test_a_dockerfile_gives_the_version_where_ci_does_not():
    dockerfile = "ARG PYTHON=3.13\nFROM node:22 AS web\nFROM python:${PYTHON}-slim\n"
    assert hints({"Dockerfile": dockerfile}).versions == ["3.13"]


@pytest.mark.parametrize(
    "image, server, version",
    [
        ("postgres", "postgres", ""),
        ("postgres:9.6.24", "postgres", "9.6"),
        ("pgvector/pgvector:0.8.0-pg17", "postgres", "17"),
        ("registry.example:5000/mysql:8.4.2@sha256:ab", "mysql", "8.4"),
        ("mariadb:11", "mysql", ""),
        ("redis:7-alpine", "redis", "7"),
        ("mongo:4.2.1-bionic", "mongodb", "4.2"),
        ("mongo-express:1", None, None),
        ("prometheus/postgres-exporter", None, None),
    ],
)
def test_an_image_names_a_server_and_its_series(image, server, version):
    service = Container(image).service
    assert (service and service.server, service and service.version) == (server, version)


KEYS = st.sampled_from(
    [
        *("jobs", "steps", "run", "env", "services", "image", "strategy", "matrix", "include"),
        *("uses", "with", "script", "extends", "docker", "environment", "ports", "addons", "if"),
    ]
)
TEXTS = st.sampled_from(
    [
        "pytest",
        "postgres:1",
        "make -C",
        "cd",
        "A=",
        "${{ matrix.env.run }}",
        "0:5432",
        "",
        "redis://",
    ]
)
ANY_YAML = st.recursive(
    TEXTS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12
)


@given(st.dictionaries(KEYS, ANY_YAML, max_size=3))
def test_files_of_any_shape_raise_no_error(document):
    names = (WORKFLOW, ".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml", "compose.yaml")
    tree = MemoryTree(dict.fromkeys(names, json.dumps(document)))
    assert Hints(tree, "", language_named("python")).setups[0] == Setup()


def test_tries_gain_the_servers_and_accounts_that_errors_ask_for():
    example = "REDIS_QUEUE_HOST=queue\nREDIS_QUEUE_PASSWORD=pw\n"
    found = hints({".env.example": example})
    tries = Tries(found, Try(found.setups[1]), like_ci=True)
    ways = iter(tries)
    assert not tries.add_missing_servers(way := next(ways), 'File "a.py", line 6379: refused')
    assert tries.add_missing_servers(way, "queue:6379: getaddrinfo failed; port 5432 refused")
    errors = 'role "clerk" does not exist; database "shop" does not exist'
    assert tries.add_missing_servers(next(ways), errors)
    assert facts((way := next(ways)).setup)[:2] == (
        {"REDIS_QUEUE_HOST": "127.0.0.1", "REDIS_QUEUE_PASSWORD": ""},
        {"postgres": {"databases": ("shop",), "users": {"clerk": ""}}, "redis": {}},
    )
    assert not tries.add_missing_servers(way, errors)
    assert next(iter(Tries(found, way, like_ci=True))).setup == way.setup


IN_CONTAINER = {
    "compose.yaml": """\
        services:
          api:
            build: ./api
            env_file: [.envs/local, .envs/production, {path: absent}]
            environment: [DB_HOST=db, "KEY=${KEY?is not set}"]
          db: {image: "postgres:16"}
        """,
    ".env": "KEY=from-dotenv\nOTHER=from-dotenv\n",
    ".envs/local": "MODE=from-local\nPATH=/bin\nDB_HOST=from-local\n",
    ".envs/production": "LIVE=from-production\n",
    "api/run-tests.sh": "python /srv/app/tools/wait.py\nsh /srv/app/migrate.sh\npytest\n",
    "api/migrate.sh": "alembic upgrade head\npython /srv/app/tools/seed.py /etc/hosts\n",
    "api/tools/seed.py": "pass",
}


def test_a_job_in_the_project_s_container_gets_its_variables_and_its_paths_are_translated():
    files = IN_CONTAINER | workflow("docker compose exec -T api sh /srv/app/run-tests.sh")
    setup = hints(files, "api").in_order(like_ci=True)[0]
    assert facts(setup) == (
        {"DB_HOST": "127.0.0.1"},
        {"postgres": {"version": "16"}},
        ["alembic upgrade head", "python ./tools/seed.py /etc/hosts"],
    )
    assert setup.env_files == (".env", ".envs/local")
    assert "from-" not in repr(setup)


def test_a_server_that_only_an_env_file_names_is_started_and_its_address_is_not_copied():
    compose = "services:\n  app: {build: ., env_file: app.env}\n"
    files = {"compose.yaml": compose, "app.env": "DATABASE_URL=postgres://u:p@db.internal/x\n"}
    assert facts(hints(files).setups[-1]) == ({}, {"postgres": {}}, [])


@pytest.mark.parametrize("line", ["KEY='k2$v9x!a'", "KEY=k2$v9x!a"])
def test_a_dollar_sign_in_a_key_is_part_of_it(line):
    assert hints({".env.example": line}).setups[-1].variables["KEY"] == "k2$v9x!a"


def test_an_env_file_s_single_quotes_are_literal_and_it_cannot_steer_the_runner():
    text = "A=1\nLITERAL='$A'\nFILLED=\"$A\"\nPYTEST_PLUGINS=x\nNODE_OPTIONS=x\nUNKNOWN=${B}\n"
    variables = read_env_files(MemoryTree({"app.env": text}), ["app.env"])
    assert variables == {"A": "1", "LITERAL": "$A", "FILLED": "1"}
