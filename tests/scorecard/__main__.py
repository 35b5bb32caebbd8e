"""`make scorecard`: scores causes, notices, changes, traces and reports against seeded, planted truth."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from monitor.util import grouped
from tests.scorecard.causes import OUTCOMES, score_world
from tests.scorecard.changes import score_changes
from tests.scorecard.counts import count_a_day
from tests.scorecard.notices import judge_week

LEAST_RIGHT, MOST_INNOCENT = 0.95, 0.01


def say(line=""):
    sys.stdout.write(f"{line}\n")


def table(title, scores, key):
    say(f"\n| {title} | Judge | Incidents | {' | '.join(OUTCOMES)} | advised to stop an innocent |")
    say("| --- | --- |" + " ---: |" * (len(OUTCOMES) + 2))
    for (group, judge), own in sorted(grouped(scores, lambda each: (key(each), each.judge)).items()):
        counts, stops = Counter(each.outcome for each in own), sum(each.stops_innocent for each in own)
        cells = [group, judge, len(own), *(counts[name] for name in OUTCOMES), stops]
        say(f"| {' | '.join(map(str, cells))} |")


def misses(scores):
    for (judge, has_history), own in grouped(scores, lambda s: (s.judge, s.world.history != "none")).items():
        counts = Counter(each.outcome for each in own)
        if not has_history and sum(each.stops_innocent for each in own) > MOST_INNOCENT * len(own):
            yield f"With no history, {judge} advises stopping an innocent event in over {MOST_INNOCENT:.0%}."
        if has_history and counts["right"] < LEAST_RIGHT * len(own):
            yield f"{judge} is right in under {LEAST_RIGHT:.0%}."
        if has_history and counts["innocent"] > MOST_INNOCENT * len(own):
            yield f"{judge} blames an innocent event in over {MOST_INNOCENT:.0%}."


def score_causes(pool, seeds, explain):
    scores = [score for each in pool.map(score_world, seeds) for score in each]
    compared = [each for each in scores if each.world.history != "none"]
    table("Planted, with history", compared, lambda each: each.kind)
    table("Traffic, with history", compared, lambda each: each.world.traffic)
    table("History", scores, lambda each: each.world.history)
    for each in scores if explain else ():
        if each.outcome != "right":
            say(f"{each.seed} {each.judge}, {each.world.history}, {each.outcome}: {each.detail}")
    return list(misses(scores))


def judge_notices(pool, seeds):
    weeks = list(pool.map(judge_week, seeds))
    broken = grouped((each for found, _ in weeks for each in found), lambda each: each[0])
    say(f"\n| In {len(weeks)} weeks | Times | Broken |\n| --- | ---: | ---: |")
    for name, count in sorted(sum((counts for _, counts in weeks), Counter()).items()):
        say(f"| {name} | {count:,} | {len(broken.get(name, ()))} |")
    return [f"Broken: {name}: {detail}" for own in broken.values() for name, detail in own[:5]]


def judge_changes(pool, seeds):
    scores, faults = list(pool.map(score_changes, seeds)), []
    say(
        f"\n| Changes in {len(scores)} fortnights | Planted | Found | False, a week |"
        "\n| --- | ---: | ---: | ---: |"
    )
    for judge in scores[0]:
        found = [is_found for each in scores for _, is_found, _ in each[judge][0]]
        false = sum(len(each[judge][1]) for each in scores) / len(scores)
        say(f"| {judge} | {len(found)} | {sum(found)} | {false:.2f} |")
        if sum(found) < LEAST_RIGHT * len(found) or false >= 1:
            faults.append(f"Changes, {judge}: under {LEAST_RIGHT:.0%} are found, or one a week is false.")
    return faults


def judge_counts(pool, seeds):
    results = grouped((each for day in pool.map(count_a_day, seeds) for each in day), lambda each: each[0])
    say(f"\n| Against a count of the rows of {len(seeds)} days | Times | Agreed |\n| --- | ---: | ---: |")
    for name, own in results.items():
        say(f"| {name} | {len(own)} | {sum(agreed for _, agreed in own)} |")
    return [f"Differs from the rows: {name}" for name, own in results.items() if not all(ok for _, ok in own)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=9000, help="the first seed; tune on those below 9000")
    parser.add_argument("--instances", type=int, default=90, help="for the causes; each gets five incidents")
    parser.add_argument("--weeks", type=int, default=200, help="for the notices")
    parser.add_argument("--fortnights", type=int, default=200, help="for the changes")
    parser.add_argument("--days", type=int, default=12, help="for the traces and the filtered reports")
    parser.add_argument("--explain", action="store_true", help="list the incidents that were not right")
    asked = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        faults = score_causes(pool, range(asked.first, asked.first + asked.instances), asked.explain)
        faults += judge_notices(pool, range(asked.first, asked.first + asked.weeks))
        faults += judge_changes(pool, range(asked.first, asked.first + asked.fortnights))
        faults += judge_counts(pool, range(asked.first, asked.first + asked.days))
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
