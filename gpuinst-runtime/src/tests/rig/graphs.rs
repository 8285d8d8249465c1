//! The program's calls that make, change and replay graphs.

use super::calls::{launch_words, to};
use super::driver::{CONTEXT, kernel_node};
use super::program::{ONE_WARP, Program};
use gpuinst_cuda::{Driver, Graph, GraphExec, Node, Stream};

impl Program {
    /// The graph of what `launches` launches on `stream`.
    pub fn capture(&self, stream: Stream, launches: impl FnOnce()) -> Graph {
        self.begin_capture(stream);
        let graph = self.driver.create_graph().unwrap();
        self.gpu().queue(stream).capture = Some(graph);
        launches();
        self.gpu().queue(stream).capture = None;
        self.end_capture(stream);
        graph
    }

    /// The caller then has the stream capture.
    pub fn begin_capture(&self, stream: Stream) {
        self.lifecycle().before_capture(CONTEXT, stream);
    }

    pub fn end_capture(&self, stream: Stream) {
        self.call("cuStreamEndCapture", &[stream.0 as u64, 0]);
    }

    /// A chain of kernels, each with how often it executes each instruction.
    pub fn graph(&self, nodes: &[(&str, u64)]) -> Graph {
        let stream = self.stream();
        self.capture(stream, || nodes.iter().for_each(|&(name, count)| self.launch(name, stream, count)))
    }

    /// Ends `graph` with a conditional node, through the function `name`.
    pub fn add_conditional(&self, name: &str, graph: Graph, bodies: &[Graph]) {
        const CONDITIONAL: u64 = 13;
        let (mut node, mut params) = (Node(self.gpu().fresh()), [0; 32]);
        params[..5].copy_from_slice(&[
            CONDITIONAL,
            0,
            0,
            (bodies.len() as u64) << 32,
            bodies.as_ptr() as u64,
        ]);
        self.gpu().conditionals.insert(graph, (node, bodies.into()));
        self.call(name, &[to(&mut node), graph.0 as u64, 0, 0, 0, to(&mut params)]);
    }

    pub fn instantiate(&self, graph: Graph, flags: u64) -> GraphExec {
        let mut exec = GraphExec(self.gpu().fresh());
        self.call_around("cuGraphInstantiateWithFlags", &[to(&mut exec), graph.0 as u64, flags], || {
            let nodes = self.gpu().kernel_nodes(graph);
            self.gpu().execs.insert(exec, nodes);
            self.note_room(exec, |_| true);
        });
        exec
    }

    /// Nodes take note of what their kernel's code needs when they get it.
    fn note_room(&self, exec: GraphExec, is_new: impl Fn(Node) -> bool) {
        let gpu = &mut *self.gpu();
        let roomy =
            gpu.execs[&exec].iter().filter(|node| is_new(node.0) && gpu.patches.on.contains(&node.1.handle));
        gpu.roomy_nodes.extend(roomy.map(|node| (exec, node.0)));
    }

    pub fn executable(&self, nodes: &[(&str, u64)]) -> GraphExec {
        self.instantiate(self.graph(nodes), 0)
    }

    pub fn replay(&self, exec: GraphExec, stream: Stream) {
        assert_eq!(self.try_replay(exec, stream), 0);
    }

    /// Gives the `CUresult`.
    pub fn try_replay(&self, exec: GraphExec, stream: Stream) -> u32 {
        self.call_with("cuGraphLaunch", &mut [exec.0 as u64, stream.0 as u64], |words| {
            self.driver.launch_graph(GraphExec(words[0] as usize), stream)
        })
    }

    pub fn node(&self, exec: GraphExec, index: usize) -> Node {
        self.gpu().execs[&exec][index].0
    }

    pub fn set_node(&self, exec: GraphExec, index: usize, name: &str, mut count: u64) {
        let (node, kernel, mut list) = (self.node(exec, index), self.kernel(name), [to(&mut count)]);
        let params = [&launch_words(kernel, ONE_WARP)[..], &[to(&mut list), 0, 0, 0]].concat();
        self.call_around(
            "cuGraphExecKernelNodeSetParams_v2",
            &[exec.0 as u64, node.0 as u64, params.as_ptr() as u64],
            || {
                self.driver
                    .set_kernel_node(exec, node, &kernel_node(kernel, ONE_WARP, &count.to_le_bytes(), None))
                    .unwrap();
                self.note_room(exec, |other| other == node);
            },
        );
    }

    pub fn update(&self, exec: GraphExec, graph: Graph) {
        let new = self.gpu().kernel_nodes(graph);
        self.call_around("cuGraphExecUpdate_v2", &[exec.0 as u64, graph.0 as u64, 0], || {
            for (index, (_, launch)) in new.iter().enumerate() {
                self.driver.set_kernel_node(exec, self.node(exec, index), launch).unwrap();
            }
        });
    }

    pub fn destroy_graph(&self, graph: Graph) {
        self.call_with("cuGraphDestroy", &mut [graph.0 as u64], |words| {
            self.driver.destroy_graph(Graph(words[0] as usize)).map_or(1, |()| 0)
        });
    }

    pub fn destroy_node(&self, node: Node) {
        self.call("cuGraphDestroyNode", &[node.0 as u64]);
    }

    pub fn destroy_exec(&self, exec: GraphExec) {
        self.call("cuGraphExecDestroy", &[exec.0 as u64]);
    }
}
