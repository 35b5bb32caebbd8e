import os
from pathlib import Path

import pytest

from monitor.config.load import load_settings
from monitor.util.problems import InputError

PROD = "instances:\n  EU-prod:\n    url: acme\n    auth: {username: u, password: p}\n"
FROM_FILE = PROD.replace("password: p", "password_file: pw")
PASSWORD = "INSTANCES__EU_PROD__AUTH__PASSWORD"
MAIL = "channels:\n  ops: {type: Email, host: h, from: a@x.jp, instances: eu_prod}\n"


def password(settings):
    [instance] = settings.instances.values()
    return instance.auth.password.get_secret_value()


def test_three_variables_are_enough(load):
    settings = load(URL="https://acme.service-now.com/now/nav?x=1", USERNAME="u", PASSWORD="p")
    assert (list(settings.instances), password(settings)) == (["acme"], "p")


def test_the_short_form_fills_in_the_only_instance(load):
    assert password(load(PROD, PASSWORD="other")) == "other"


def test_no_instance_points_the_way(refusal, tmp_path):
    assert "sysevent-monitor init" in refusal()
    assert "SYSEVENT_URL" in refusal("# nothing\n")
    assert load_settings(None, need_instances=False).interval == 900
    assert "Set SYSEVENT_PASSWORD." in refusal(URL="acme", USERNAME="u")


def test_commands_that_read_no_instance_need_no_secret(refusal):
    assert "pw. The file does not exist" in refusal(FROM_FILE + MAIL)
    settings = load_settings(None, need_instances=False)
    assert (list(settings.instances), list(settings.channels)) == (["EU-prod"], ["ops"])
    assert "pw. The file does not exist" in settings.origin.warnings[0]
    with pytest.raises(InputError, match=r"monitor.yaml:4: .*pw. The file does not exist"):
        password(settings)


@pytest.mark.parametrize(
    "instance", ["acme", "{url: acme, auth: {client_id: c, username: u}}", "{url: a, auth: {type: API key}}"]
)
def test_a_login_that_is_kept_elsewhere_leaves_the_instance_known(instance):
    Path("monitor.yaml").write_text(f"instances: {{prod: {instance}, blank: {{auth: }}}}")
    settings = load_settings(None, need_instances=False)
    assert (list(settings.instances), settings.origin.warnings) == (["prod"], ())
    assert {at[:3] for at in settings.origin.unread} == {("instances", "prod", "auth")}
    with pytest.raises(InputError, match="is missing or empty"):
        password(settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FROM_FILE.replace("acme", "http://acme.example"), "plain http"),
        (FROM_FILE.replace("url", "urll"), "Did you mean `url`"),
        ("instances: {prod: {url: acme, username: u}}", "Unknown key `username`"),
        (FROM_FILE + MAIL.replace("eu_prod", "dev"), "not an instance"),
        (PROD + "database_file: gone", "does not exist"),
    ],
)
def test_an_absent_secret_hides_no_mistake(text, message):
    Path("monitor.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_settings(None, need_instances=False)


@pytest.mark.parametrize("typed", [r"a\\b", "ends\\", r"a\tb #c"])
def test_single_quotes_in_dotenv_keep_backslashes(load, typed):
    Path(".env").write_text(f"SYSEVENT_PASSWORD='{typed}' # ours\nSYSEVENT_INTERVAL='5m'\n")
    assert password(load(PROD)) == typed


def test_a_huge_dotenv_is_refused(refusal):
    Path(".env").write_text("SYSEVENT_PASSWORD=a" + " " * 100_000 + "b")
    assert "larger than the limit of 64 KiB" in refusal(PROD)


def test_port_465_means_implicit_tls(load):
    assert load(PROD + MAIL.replace("host: h", "host: h, port: 465")).channels["ops"].tls == "implicit"


def test_layers_and_paths(load, tmp_path):
    etc = tmp_path / "etc"
    (etc / "rules.d").mkdir(parents=True)
    (etc / "m.yml").write_text(FROM_FILE + "interval: 1m\nlate_after: 1m\nwindow: 1h\nlookback: 1d\n")
    (etc / "pw").write_text("two words\r\n", encoding="utf-16")
    (tmp_path / ".env").write_text("SYSEVENT_INTERVAL=2m\nSYSEVENT_LATE_AFTER=2m\nSYSEVENT_WINDOW=2h\n")
    (etc / ".env").write_text("SYSEVENT_INTERVAL=3m\nexport SYSEVENT_LATE_AFTER = 3m\nnot ours\n")
    settings = load(CONFIG="etc/m.yml", INTERVAL="4m")
    assert (settings.interval, settings.late_after, settings.window, settings.lookback) == (
        240,
        180,
        7200,
        86400,
    )
    assert (password(settings), settings.rules, settings.templates) == ("two words", (etc / "rules.d",), None)
    assert settings.database.get_secret_value() == f"sqlite:///{etc}/monitor.db"
    assert {etc / "m.yml", etc / "pw", etc / ".env", tmp_path / ".env"} <= set(settings.origin.sources)


@pytest.mark.parametrize("typed", ['{"a": 1}', "[1]", "007", "null", "pa$word${HOME}", "a#b", "a b,c"])
def test_a_password_stays_as_typed(load, typed):
    Path(".env").write_text(f"SYSEVENT_{PASSWORD}={typed}\n")
    assert password(load(FROM_FILE)) == typed
    Path(".env").unlink()
    assert password(load(**{PASSWORD: typed})) == typed


def test_a_reload_sees_changes_and_the_environment_is_left_alone(load):
    before = dict(os.environ)
    for value in ("one", "two"):
        Path(value).write_text(value)
        Path(".env").write_text(f"SYSEVENT_{PASSWORD}_FILE={value}")
        assert password(load(PROD)) == value
    assert os.environ == before


def test_systemd_credentials(load, refusal, monkeypatch, tmp_path):
    assert "not set" in refusal(FROM_FILE.replace("pw", "$CREDENTIALS_DIRECTORY/pw"))
    (tmp_path / "pw").write_text("s\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert password(load()) == "s"


@pytest.mark.parametrize("written", ["a@x.jp, b@x.jp", '["a@x.jp", "b@x.jp"]'])
def test_lists_from_the_environment(load, written):
    channel = load(PROD + MAIL, CHANNELS__OPS__TO=written).channels["ops"]
    assert (channel.to, channel.instances) == (("a@x.jp", "b@x.jp"), ("EU-prod",))


def test_a_channel_s_secrets_from_files(load):
    Path("url").write_text("https://x.jp/hook\n")
    Path("token").write_text("Bearer t\n")
    text = PROD + "channels: {hook: {type: webhook, url_file: url}}"
    hook = load(text, CHANNELS__HOOK__HEADERS__X_TOKEN_FILE="token").channels["hook"]
    assert hook.url.get_secret_value() == "https://x.jp/hook"
    assert hook.headers["x-token"].get_secret_value() == "Bearer t"


def test_variables_that_are_not_settings(load):
    links = {"MONITOR_PORT": "tcp://10.0.0.1:9863", "MONITOR_SERVICE_HOST": "10.0.0.1"}
    links |= {
        "DB_PORT": "tcp://10.0.0.2:5432",
        "DB_PORT_5432_TCP_ADDR": "10.0.0.2",
        "SERVICE_PORT_HTTP": "80",
    }
    assert load(PROD, LOG_FORMAT="json", LOG_LEVEL="debug", INTERVAL="", **links).interval == 900


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"INTERVALL": "5m"}, "Did you mean SYSEVENT_INTERVAL?"),
        ({"INSTANCES__EU_PROD__AUTH__PASWORD": "x"}, f"Did you mean SYSEVENT_{PASSWORD}?"),
        ({"INSTANCES_PROD_URL": "x"}, "two underscores"),
        ({"INTERVAL": "15"}, "SYSEVENT_INTERVAL: `interval` needs a unit"),
        ({"RULES": "[a"}, "not valid JSON"),
        ({"INSTANCES__DEV__URL": "dev"}, "Set SYSEVENT_INSTANCES__DEV__AUTH"),
        ({PASSWORD: "a", f"{PASSWORD}_FILE": "b"}, "given twice"),
    ],
)
def test_a_wrong_variable_is_named(refusal, variables, message):
    assert message in refusal(PROD, **variables)


@pytest.mark.parametrize(
    "line", ["SYSEVENT_PASSWORD='hunter2", "SYSEVENT_PASSWORD: hunter2", "set SYSEVENT_A=1"]
)
def test_a_broken_dotenv_line_is_placed(refusal, line):
    Path(".env").write_text(f"# ours\n\n{line}\n")
    assert ".env:3: This line cannot be read" in refusal(PROD)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("intervl: 5m", "monitor.yaml:5: Unknown key `intervl`.\n  Did you mean `interval`?"),
        ("interval: 500ms", "at least 1s"),
        ("interval: 1h\nwindow: 5m", ":6: `window` is shorter than `interval`"),
        ("retention: {alerts: 6M}", "months or minutes"),
        ("rules: [{name: a, when: late > 1}]", "to a file in rules.d"),
        ("rules: [gone]", "does not exist"),
        ("templates: monitor.yaml", "not a folder"),
        ("sources: [x]", "Unknown key"),
        ("_warnings: [x]", "Unknown key"),
        (MAIL.replace("eu_prod", "eu-prd"), ":6: `channels.ops.instances` names `eu-prd`"),
        ("interval: 1m\n---\ninterval: 2m", ":7: `interval` is given twice, here and at monitor.yaml:5"),
    ],
)
def test_a_wrong_file_is_explained(refusal, more, message):
    assert message in refusal(PROD + more)


@pytest.mark.parametrize(
    "text",
    [
        *(
            PROD.replace(": p}", f": {typed}}}")
            for typed in ("*hunter2", "!hunter2", "a,hunter2", "[hunter2]")
        ),
        PROD.replace("password: p", "password:hunter2"),
        PROD.replace("password: p", "password_file: hunter2"),
        PROD.replace("password: p", "pasword: hunter2"),
        PROD.replace("acme", "https://u:hunter2@acme.service-now.com"),
        PROD + "channels: {a: {type: webhook, url: 'http://x', headers: {Authorization: a,hunter2}}}",
        PROD + "channels: {a: {type: webhook, url: 'http://x', headers: {Authorization:Bearer hunter2}}}",
        PROD + "database: mysql://u:hunter2@db/x",
    ],
)
def test_no_error_repeats_a_secret(refusal, text):
    assert "hunter2" not in refusal(text)


def test_the_window_follows_the_interval(load):
    assert load(PROD + "interval: 1h").window == 3600
    quick = load(PROD + "Interval: 1s\nchannels:\nretention:\n")
    assert quick.window == 900
    assert "`interval` is 1s" in str(quick.origin.warnings[0])
