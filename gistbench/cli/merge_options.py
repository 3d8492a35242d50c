"""The option that `merge` and `import` share."""

from gistbench.cli.help import Decorator, option

keep_first_option: Decorator = option(
    "--keep-first",
    is_flag=True,
    help="In a conflict, keep what the store or the earlier input has, and add the rest.",
)
