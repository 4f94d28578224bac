"""The errors of the double, with the codes and the wording of StarRocks."""


class StarRocksError(Exception):
    """A refusal. StarRocks reports nearly all of them as 1064."""

    def __init__(self, message, code=1064):
        super().__init__(message)
        self.code = code


class TableDropped(Exception):
    """Ends the connection without a reply."""


def syntax_error(detail):
    return StarRocksError(f"Getting syntax error. Detail message: {detail}.")


def analysis_error(detail, code=1064):
    return StarRocksError(f"Getting analyzing error. Detail message: {detail}.", code)


def not_modelled(what):
    """For what StarRocks may accept, but the double cannot vouch for."""
    return StarRocksError(f"The StarRocks double does not support {what}.")
