//! The program's calls that make, change and replay graphs.

use super::Program;
use super::driver::{CONTEXT, kernel_node};
use super::gpu::Work;
use super::program::ONE_WARP;
use crate::cuda::{Driver, Graph, GraphExec, Node, Stream};
use crate::runtime::graphs::NodeChange;

impl Program {
    /// The graph of what `launches` launches on `stream`.
    pub fn capture(&self, stream: Stream, launches: impl FnOnce()) -> Graph {
        self.runtime.before_capture();
        let graph = self.driver.create_graph().unwrap();
        self.gpu().queue(stream).capture = Some(graph);
        launches();
        self.gpu().queue(stream).capture = None;
        self.runtime.after_capture();
        graph
    }

    /// A chain of kernels, each with how often it executes each instruction.
    pub fn graph(&self, nodes: &[(&str, u64)]) -> Graph {
        let stream = self.stream();
        self.capture(stream, || nodes.iter().for_each(|&(name, count)| self.launch(name, stream, count)))
    }

    pub fn instantiate(&self, graph: Graph, flags: u64) -> GraphExec {
        let _call = self.call();
        let mut gpu = self.gpu();
        let (exec, nodes) = (GraphExec(gpu.fresh()), gpu.graphs[&graph].clone());
        gpu.execs.insert(exec, nodes);
        drop(gpu);
        self.runtime.after_instantiate(CONTEXT, exec, graph, flags);
        exec
    }

    pub fn executable(&self, nodes: &[(&str, u64)]) -> GraphExec {
        self.instantiate(self.graph(nodes), 0)
    }

    pub fn replay(&self, exec: GraphExec, stream: Stream) {
        let _call = self.call();
        let replay = self.runtime.before_replay(exec, stream);
        let nodes = self.gpu().execs[&exec].clone();
        nodes.into_iter().for_each(|(_, launch)| self.gpu().submit(stream, Work::Kernel(launch)));
        replay.into_iter().for_each(|replay| self.runtime.after_replay(replay, Ok(())));
    }

    pub fn node(&self, exec: GraphExec, index: usize) -> Node {
        self.gpu().execs[&exec][index].0
    }

    pub fn set_node(&self, exec: GraphExec, index: usize, name: &str, count: u64) {
        let _call = self.call();
        let node = self.node(exec, index);
        let launch = kernel_node(self.kernel(name), ONE_WARP, &count.to_le_bytes(), None);
        self.driver.set_kernel_node(exec, node, &launch).unwrap();
        self.runtime.after_node_change(exec, node, NodeChange::Kernel(Ok(launch)));
    }

    pub fn update(&self, exec: GraphExec, graph: Graph) {
        let _call = self.call();
        let new = self.gpu().graphs[&graph].clone();
        for (index, (_, launch)) in new.iter().enumerate() {
            self.driver.set_kernel_node(exec, self.node(exec, index), launch).unwrap();
        }
        self.runtime.after_exec_update(exec, graph);
    }

    pub fn destroy_graph(&self, graph: Graph) {
        self.driver.destroy_graph(self.runtime.before_graph_destroy(graph).unwrap_or(graph)).unwrap();
    }
}
