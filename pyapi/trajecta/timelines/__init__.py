"""Latent-time models: a long disease timeline, stitched together from short follow-ups.

To add a model, state two things. ``course_map.py`` is an example.

1. A ``course.Course``: the mathematics under one set of population ``Parameters``, a dict of
   arrays. It needs ``expected`` (the outcomes, given each subject's effects) and ``disease_age``.
   The effects' Gaussian prior and the noise are entries of that dict: see ``course.population``.
   Mode finding, quadrature and draws then work as they are. Override ``posterior`` where effects
   are better found another way, such as by an encoder; ``quadrature.on_grid`` suits one time shift.
2. A ``base.Timeline``: the estimator. Its constructor stores the settings, and it has

   ``_course(parameters)``
       Makes the ``Course``.
   ``_estimate(panel, spec, rng)``
       Returns a ``fit.Fit``: the estimate, draws around it, and a verdict.
       ``optimiser.maximise`` and ``sampler.sample`` do this for any ``marginal.Family``.
   ``_describe(draws)`` and ``_individual(course, panel, effects)``
       Label the population's and the subjects' parameters, on the user's scale.

Then name it in ``trajecta/__init__.pyi``. ``summary``, ``curves``, ``individual_parameters``,
``stage``, ``forecast``, ``time_to_reach``, ``simulate`` and ``save`` are inherited.

A model sees a ``panel.Panel``, never a table: time has mean 0 and SD 1, covariates likewise, and
every outcome rises, from about 0 to about 1. Effects are arrays of (subject, effect, node) and
outcomes of (visit, outcome, node), where a node is one candidate value of a subject's effects.
All of a ``Fit`` is saved, so it must hold nothing about single patients.
"""
