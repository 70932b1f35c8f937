"""From a cell's estimators to the job that the engine runs."""

from dataclasses import replace

from biasvar._config import Settings
from biasvar._engine.blocks import Job, Track
from biasvar._engine.factored import Factored
from biasvar._engine.pace import Pace
from biasvar._engine.scoring import Scoring, test_triangle
from biasvar._engine.subject import Detail, Subject
from biasvar._results.cell import theories_of
from biasvar._results.registry import observers_of
from biasvar._run.further_metrics import further_metrics, require_available
from biasvar._run.lineup import Entrant, Lineup
from biasvar._run.memory.limits import stores_covariance
from biasvar._schema import Array

# A user's metric is called once for each fit, so long blocks would be slow to checkpoint and to stop.
OWN_METRICS_PACE = Pace(batch=128, block=128)


def job_of(lineup: Lineup, samples: int) -> Job:
    """`samples` is how many of the first replicates are stored whole."""
    triangles = {
        problem: test_triangle(problem.facts)
        for problem in {each.problem for each in lineup.entrants.values()}
    }
    unpaired = {
        name: _subject(name, entrant, triangles[entrant.problem], lineup.settings, samples)
        for name, entrant in lineup.entrants.items()
    }
    further = further_metrics(lineup.settings, lineup.problem, [unpaired[name] for name in lineup.listed])
    if further.built_in or further.own:
        unpaired = {
            name: replace(each, detail=replace(each.detail, further=further))
            for name, each in unpaired.items()
        }
    theories, tracks = theories_of(unpaired.values()), {}
    for name, rivals in lineup.rivals.items():
        subject = replace(unpaired[name], rivals={role: unpaired[rival] for role, rival in rivals.items()})
        paces = [Pace.of(each.problem, each.fitter) for each in (subject, *subject.rivals.values())]
        tracks[name] = Track(
            subject=subject,
            observers=observers_of(subject, theories[subject.problem]),
            pace=Pace.slowest([*paces, OWN_METRICS_PACE] if further.own else paces),
        )
    require_available(further, [track.subject for track in tracks.values()])
    return Job(
        problem=lineup.problem, designs=None if lineup.problem.random else lineup.designs, tracks=tracks
    )


def _subject(name: str, entrant: Entrant, triangle: Array, settings: Settings, samples: int) -> Subject:
    problem, fitter = entrant.problem, entrant.fitter
    scoring, factored = Scoring(problem, fitter, triangle), None
    if fitter.stays_factored(problem.random):
        assert problem.facts.fixed
        factored = Factored(fitter, scoring, entrant.designs, problem.facts.fixed.mean[0])
    estimates = settings.store.estimates
    return Subject(
        name=name,
        problem=problem,
        designs=entrant.designs,
        fitter=fitter,
        scoring=scoring,
        detail=Detail(
            samples=samples,
            estimates=samples if estimates is None else min(samples, estimates),
            covariance=stores_covariance(settings, problem.p),
            subsample=settings.subsample,
        ),
        factored=factored,
    )
