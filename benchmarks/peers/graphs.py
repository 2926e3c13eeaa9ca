"""Captures a peer's whole call as one CUDA graph, so that it pays for no launch from Python."""

import gc

import torch


class Replay:
    def __init__(self, call):
        self.call = call  # it owns buffers that the graph knows only by their addresses
        self.graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        # Nothing may be compiled during a capture, and cuBLAS needs a workspace for this stream.
        with torch.cuda.stream(stream):
            call()
        gc.disable()  # to destroy an earlier graph would end the capture
        try:
            with torch.cuda.graph(self.graph, stream=stream):
                self.answer = call()
        finally:
            gc.enable()

    def __call__(self):
        self.graph.replay()
        return self.answer


def graphed(prepare):
    return lambda *problem: Replay(prepare(*problem))
