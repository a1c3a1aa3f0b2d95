"""An open connection to PostgreSQL, through libpq."""

import ctypes
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

Row = tuple[str | None, ...]

_COPY_IN, _FATAL_ERROR = 4, 7  # ExecStatusType
_SQLSTATE_FIELD = ord("C")
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "PQconnectdb": (c_void_p, c_char_p),
    "PQstatus": (c_int, c_void_p),
    "PQerrorMessage": (c_char_p, c_void_p),
    "PQbackendPID": (c_int, c_void_p),
    "PQfinish": (None, c_void_p),
    "PQsendQuery": (c_int, c_void_p, c_char_p),
    "PQputCopyData": (c_int, c_void_p, c_char_p, c_int),
    "PQputCopyEnd": (c_int, c_void_p, c_char_p),
    "PQgetResult": (c_void_p, c_void_p),
    "PQresultStatus": (c_int, c_void_p),
    "PQresultErrorMessage": (c_char_p, c_void_p),
    "PQresultErrorField": (c_char_p, c_void_p, c_int),
    "PQntuples": (c_int, c_void_p),
    "PQnfields": (c_int, c_void_p),
    "PQgetisnull": (c_int, c_void_p, c_int, c_int),
    "PQgetvalue": (c_char_p, c_void_p, c_int, c_int),
    "PQclear": (None, c_void_p),
}
_pq = ctypes.CDLL("libpq.so.5")
for _name, (_result, *_arguments) in _SIGNATURES.items():
    getattr(_pq, _name).restype = _result
    getattr(_pq, _name).argtypes = _arguments


class SqlError(Exception):
    def __init__(self, message: bytes, state: bytes | None = None) -> None:
        super().__init__(message.decode(errors="replace").strip())
        self.state = (state or b"").decode()  # empty if the connection failed


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _rows(result: int) -> list[Row]:
    columns = range(_pq.PQnfields(result))
    return [
        tuple(
            None if _pq.PQgetisnull(result, r, c) else _pq.PQgetvalue(result, r, c).decode() for c in columns
        )
        for r in range(_pq.PQntuples(result))
    ]


class Session:
    """Values come back as PostgreSQL's text, and NULL as None."""

    def __init__(self, dsn: str) -> None:
        options = "client_encoding=UTF8 options='-c client_min_messages=error'"
        self._connection = _pq.PQconnectdb(f"{dsn} {options}".encode())
        if _pq.PQstatus(self._connection) != 0:
            error = SqlError(_pq.PQerrorMessage(self._connection))
            self.close()
            raise error
        self.pid: int = _pq.PQbackendPID(self._connection)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        _pq.PQfinish(self._connection)
        self._connection = None

    def send(self, sql: str) -> None:
        """Starts a statement that may block; `finish` waits for it."""
        if not _pq.PQsendQuery(self._connection, sql.encode()):
            raise SqlError(_pq.PQerrorMessage(self._connection))

    def finish(self, copy_data: bytes = b"") -> list[Row]:
        rows: list[Row] = []
        error = None
        while result := _pq.PQgetResult(self._connection):
            status = _pq.PQresultStatus(result)
            if status == _COPY_IN:
                _pq.PQputCopyData(self._connection, copy_data, len(copy_data))
                _pq.PQputCopyEnd(self._connection, None)
            elif status == _FATAL_ERROR:
                state = _pq.PQresultErrorField(result, _SQLSTATE_FIELD)
                error = error or SqlError(_pq.PQresultErrorMessage(result), state)
            else:
                rows = _rows(result)
            _pq.PQclear(result)
        if error:
            raise error
        return rows

    def run(self, *statements: str) -> list[Row]:
        """Sends each string by itself and returns the rows of the last. A string is one transaction."""
        rows: list[Row] = []
        for statement in statements:
            self.send(statement)
            rows = self.finish()
        return rows

    def value(self, sql: str) -> str:
        [(value,)] = self.run(sql)
        assert value is not None, f"NULL from {sql}"
        return value

    def copy_in(self, sql: str, data: str) -> None:
        self.send(sql)
        self.finish(data.encode())
