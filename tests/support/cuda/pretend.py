"""A GPU played by CPU sessions, for the logic around the model."""

from types import SimpleNamespace

from wattrun.inference.providers import Cuda, Provider


class PretendGpu(Cuda):
    """Set `error` to make it fail, `most_rows` to limit its memory, and `lacks` to the operators it has no code for."""

    def __init__(self, threads=2, gpus=1):
        super().__init__(threads, gpus)
        self.batches, self.loads = [], []
        self.error, self.most_rows, self.lacks = None, 10**6, ()

    def load(self, ort, graph, options, device):
        self.loads.append(self.settings(device))
        return _Session(self, device, Provider.load(self, ort, graph, options, device))

    def compute(self, session, outputs, feeds):
        return session.run(outputs, feeds)


class _Session:
    def __init__(self, gpu, device, session):
        self.gpu, self.device, self.session = gpu, device, session
        self.get_inputs, self.get_outputs = session.get_inputs, session.get_outputs

    def get_provider_graph_assignment_info(self):
        nodes = [node for part in self.session.get_provider_graph_assignment_info() for node in part.get_nodes()]
        places = [Provider.name if node.op_type in self.gpu.lacks else Cuda.name for node in nodes]
        return [
            SimpleNamespace(ep_name=place, get_nodes=[node].copy) for node, place in zip(nodes, places, strict=True)
        ]

    def run(self, outputs, feeds):
        shape = next(iter(feeds.values())).shape
        self.gpu.batches.append((self.device, *shape))
        if self.gpu.error or shape[0] > self.gpu.most_rows:
            raise RuntimeError(self.gpu.error or "Failed to allocate memory for requested buffer of size 9")
        return self.gpu.compute(self.session, outputs, feeds)
