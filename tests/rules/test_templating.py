import gettext

import jinja2
import pytest

from monitor.rules.templating import Figure, TemplateError, compile_text, environment, load, names_in, render
from monitor.util.locale import Locale, using


def run(source, **context):
    return render(compile_text(source), context)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ wait }}", "13m 20s"),
        ("{{ 'for ' ~ wait }}", "for 13m 20s"),
        ("{{ wait > 600 }} {{ (wait / 60) | int }}", "True 13"),
        ("{{ lost }} {{ lost > 0 }} {{ lost or 'no' }} {{ lost | duration }}", "unknown False no unknown"),
        ("{{ 90 | duration }} {{ 0.052 | percent }} {{ 20063 | number }}", "1m 30s 5.2% 20,063"),
        ("{{ 90 | measure('idle_for') }} {{ none | number }}", "1m 30s unknown"),
        ("{{ 0 | rfc3339 }}", "1970-01-01T00:00:00Z"),
        ("{% for n in 'abc' %}{{ n }}{{ loop.length if loop.last }}{% endfor %}", "abc3"),
        ("{{ '-' * 3 }} {{ 2 ** 10 }} {{ '%03d' % 7 }} {{ '{:>3}'.format(1) }}", "--- 1024 007   1"),
        ("{{ 'a' | center(3) }}{{ '%s' | format(1) }}<", " a 1<"),
    ],
)
def test_rendering(source, expected):
    assert run(source, wait=Figure("oldest_wait", 800), lost=Figure("jobs", None)) == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ 'x' * 10000000000 }}", "too large"),
        ("{{ 10000000000 * [1] }}", "too large"),
        ("{{ 9 ** (9 ** 9) }}", "too large"),
        ("{% for a in range(9999) %}{{ 'x' * 9999 }}{% endfor %}", "longer than 2,000,000"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "calls itself"),
        ("{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}", "nested too deeply"),
        ("{{ items.clear() }}", "unsafe"),
        ("{{ items.__class__ }}", "unsafe"),
        ("{{ 1 / 0 }}", "division by zero"),
    ],
    ids=lambda value: value[:40],
)
def test_refusals(source, cause):
    with pytest.raises(TemplateError, match=cause):
        run(source, items=[1])


def test_marked_text_and_figures_follow_the_locale(monkeypatch):
    class Catalogue(gettext.NullTranslations):
        def gettext(self, message):
            return {"%(amount)sm": "%(amount)s分", "Wait": "待ち", "for %(wait)s": "%(wait)s間"}[message]

    source, wait = "{{ _('Wait') }} {% trans %}for {{ wait }}{% endtrans %}", Figure("oldest_wait", 60)
    assert run(source, wait=wait) == "Wait for 1m"
    monkeypatch.setattr("monitor.util.locale._catalogue", lambda language: Catalogue())
    with using(Locale("ja")):
        assert run(source, wait=wait) == "待ち 1分間"


def test_a_misspelt_variable_has_a_line_and_a_mend():
    with pytest.raises(TemplateError) as caught:
        run("one\n{{ baclog }}", backlog=1)
    assert (caught.value.line, caught.value.mend) == (2, "Did you mean `backlog`?")


def test_names_are_found_on_branches_that_do_not_run():
    assert names_in("{% set a = 1 %}{% if false %}{{ a + b }}{% endif %}{{ range(2) }}") == {"b"}


def test_files_are_escaped_by_name_and_faults_name_the_included_file(tmp_path):
    files = {
        "a.html": "{{ x }}",
        "a.txt": "{{ x }}",
        "b.txt": "{% include 'c.txt' %}",
        "c.txt": "\n\n{{ y }}",
    }
    for name, text in {**files, "bad.txt": "\n{% if %}"}.items():
        (tmp_path / name).write_text(text)
    templates = environment(jinja2.FileSystemLoader(tmp_path), html=lambda name: name.endswith(".html"))
    assert [render(load(templates, name), {"x": "<"}) for name in ("a.html", "a.txt")] == ["&lt;", "<"]
    with pytest.raises(TemplateError) as caught:
        render(load(templates, "b.txt"), {})
    assert (caught.value.name, caught.value.line) == (str(tmp_path / "c.txt"), 3)
    with pytest.raises(TemplateError) as caught:
        load(templates, "bad.txt")
    assert (caught.value.name, caught.value.line) == ("bad.txt", 2)
