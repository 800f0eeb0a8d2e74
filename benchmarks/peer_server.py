"""The peer over HTTP: ReservoirPy's stack behind a plain FastAPI route. It stores nothing."""

import copy
import sys

import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.peers import reservoirpy_stack
from benchmarks.workload import metric


class Row(BaseModel):
    values: dict[str, float]


def main(port: int) -> None:
    series = metric(1000)[:, None] / 100
    trained = reservoirpy_stack().fit(series[:-1], series[1:])
    sessions = {}
    app = FastAPI()

    @app.post("/v1/sessions/{session}/step")
    async def step(session: str, row: Row):
        if session not in sessions:
            sessions[session] = copy.deepcopy(trained)
        prediction = sessions[session].step(np.array([row.values["cpu"] / 100]))
        return {"prediction": {"cpu": 100 * float(prediction[0])}}

    uvicorn.run(app, port=port, log_level="warning")


if __name__ == "__main__":
    main(int(sys.argv[1]))
