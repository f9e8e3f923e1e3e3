"""Deals tests out to pytest-xdist's workers so that none has to wait long for a cluster."""

from xdist.scheduler import LoadScopeScheduling

# The first two workers each keep one cluster busy. The others take only what can run side by side.
_FIRST = ("lab", "lab alone", "own early", "own", "plane", "plane alone", "none early", "none")
_SECOND = ("plane", "plane alone", "own early", "own", "lab", "lab alone", "none early", "none")
_OTHERS = ("none early", "lab", "plane", "none")


class Scheduler(LoadScopeScheduling):
    def __init__(self, config, log, broker):
        super().__init__(config, log)
        self._broker = broker

    def _split_scope(self, nodeid):
        needs = self._broker.plan[nodeid]
        return f"{needs.kind}: {needs.unit}"

    def _reschedule(self, node):
        # A worker starts a test only when it knows its next one, or that there is none.
        while self._takes_work(node) and self._pending_of(self.assigned_work[node]) < 2:
            self._assign_work_unit(node)

    def _assign_work_unit(self, node):
        if not self._takes_work(node):
            return
        position = [each for each in self.nodes if not each.shutting_down].index(node)
        kinds = (_FIRST, _SECOND, _OTHERS)[min(position, 2)]
        if kinds is _OTHERS and self._has_long_test(node):
            # The lab would have to wait for this one, and so would all that needs it alone.
            kinds = ("plane", *kinds)
        for kind in kinds:
            if scope := next((each for each in self.workqueue if each.startswith(f"{kind}:")), None):
                self.workqueue.move_to_end(scope, last=False)
                super()._assign_work_unit(node)
                return
        node.shutdown()

    def _has_long_test(self, node):
        unfinished = (scope for scope, tests in self.assigned_work[node].items() if not all(tests.values()))
        return any(scope.startswith(("none early:", "lab:")) for scope in unfinished)

    def _takes_work(self, node):
        return self.collection and node in self.registered_collections and not node.shutting_down
