"""A run, from its settings to its stored results. The CLI and Python both go through these steps.

1. `settings.RunSettings` holds the options, with `connections` to the models.
2. `prepare.prepare_run` checks it, fills in the defaults, and makes the `plan.Plan`.
3. `runner.execute` takes each user through `steps.stages`, and stores the result.
   Or `estimate.estimate_run` says what that would cost.

`jobs` has what a run shares with `cite` and `audit`; `precision` and `cluster` serve their flags.
"""
