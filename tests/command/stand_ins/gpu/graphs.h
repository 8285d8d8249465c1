// Work that can be captured, and graphs. A graph is a chain of kernels and memsets.
#pragma once
#include "kernels.h"

struct Node {
  CUgraphNodeType type;
  Launch launch;
  CUDA_MEMSET_NODE_PARAMS memset;
  CUgraphNode previous;
  bool is_enabled = true;
  CUgraphNode cloned_from;
  // The graph that it is in, if that is a clone.
  CUgraph clone;
  // What cuGraphKernelNodeGetParams lends.
  std::vector<void *> pointers;
  uint64_t id_in_exec;
};
// The nodes' handles die with the graph that they came from.
using Exec = std::vector<std::pair<CUgraphNode, Node>>;
static auto &nodes = lasting<Table<CUgraphNode, Node, 0x70000>>();
static auto &graphs = lasting<Table<CUgraph, std::vector<CUgraphNode>, 0x80000>>();
static auto &execs = lasting<Table<CUgraphExec, Exec, 0x90000>>();

static CUresult perform(const Node &node) {
  call->node = node.id_in_exec;
  if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) return run(node.launch);
  return fill(node.memset.dst, node.memset.value, node.memset.width) ?: record_transfer(Activity::MEMSET, node.memset.width);
}

// The fake CUPTI takes a node's handle as its id.
static void tell_node(CUpti_CallbackId id, uint64_t node, CUgraphNode original = nullptr) {
  CUpti_GraphData data = {.node = (CUgraphNode)node, .originalNode = original};
  tell_resource(id, current(), &data);
}

static CUresult submit(CUstream stream, Node node) {
  CUgraph graph = nullptr;
  TRY(use(stream, &graph));
  if (!graph) return perform(node);
  node.previous = graphs[graph].empty() ? nullptr : graphs[graph].back();
  graphs[graph].push_back(nodes.add(node));
  tell_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, (uint64_t)graphs[graph].back());
  NOTE("captured");
  return CUDA_SUCCESS;
}

static CUresult submit(CUstream stream, Launch launch, void **list, void **extra) {
  return take_arguments(launch, list, extra) ?: submit(stream, {CU_GRAPH_NODE_TYPE_KERNEL, launch});
}

ON(cuLaunchKernel) { return submit(p.hStream, LAUNCH(p.f, p), p.kernelParams, p.extra); }

ON(cuLaunchCooperativeKernel) {
  NOTE("cooperative");
  return submit(p.hStream, LAUNCH(p.f, p), p.kernelParams, nullptr);
}

ON(cuLaunchKernelEx) {
  CHECK(p.config, INVALID_VALUE);
  for (auto *it = p.config->attrs; it < p.config->attrs + p.config->numAttrs; it++) {
    if (it->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      NOTE("cluster=%u,%u,%u", it->value.clusterDim.x, it->value.clusterDim.y, it->value.clusterDim.z);
    if (it->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && it->value.cooperative) NOTE("cooperative");
  }
  return submit(p.config->hStream, LAUNCH(p.f, (*p.config)), p.kernelParams, p.extra);
}

ON(cuMemsetD8Async) { return submit(p.hStream, {CU_GRAPH_NODE_TYPE_MEMSET, {}, {p.dstDevice, 0, p.uc, 1, p.N, 1}}); }

ON(cuStreamBeginCapture_v2) {
  FIND(stream, streams, p.hStream);
  stream->capture = graphs.add({});
  captures++;
  return CUDA_SUCCESS;
}

ON(cuStreamEndCapture) {
  FIND(stream, streams, p.hStream);
  *p.phGraph = std::exchange(stream->capture, nullptr);
  captures--;
  return CUDA_SUCCESS;
}

ON(cuGraphCreate) {
  *p.phGraph = graphs.add({});
  return CUDA_SUCCESS;
}

ON(cuGraphDestroy) {
  FIND(graph, graphs, p.hGraph);
  for (CUgraphNode node : *graph) nodes.erase(node);
  NOTE("nodes=%zu", graph->size());
  graphs.erase(p.hGraph);
  return CUDA_SUCCESS;
}

ON(cuGraphClone) {
  FIND(graph, graphs, p.originalGraph);
  std::vector<CUgraphNode> clones;
  for (CUgraphNode node : *graph) clones.push_back(nodes.add(nodes[node])), nodes[clones.back()].cloned_from = node;
  for (size_t i = 1; i < clones.size(); i++) nodes[clones[i]].previous = clones[i - 1];
  *p.phGraphClone = graphs.add(clones);
  for (CUgraphNode node : clones) nodes[node].clone = *p.phGraphClone;
  return CUDA_SUCCESS;
}

ON(cuGraphDestroyNode) {
  FIND(node, nodes, p.hNode);
  FIND(graph, graphs, node->clone);
  graph->erase(std::find(graph->begin(), graph->end(), p.hNode));
  nodes.erase(p.hNode);
  return CUDA_SUCCESS;
}

ON(cuGraphUpload) {
  FIND(exec, execs, p.hGraph);
  return use(p.hStream);
}

ON(cuGraphNodeFindInClone) {
  FIND(original, nodes, p.hOriginalNode);
  FIND(graph, graphs, p.hClonedGraph);
  for (CUgraphNode node : *graph)
    if (nodes[node].cloned_from == p.hOriginalNode) return *p.phNode = node, CUDA_SUCCESS;
  return offence("a node of another graph", CUDA_ERROR_INVALID_VALUE);
}

ON(cuGraphKernelNodeSetParams_v2) {
  FIND(node, nodes, p.hNode);
  node->launch = LAUNCH(p.nodeParams->func ?: (CUfunction)p.nodeParams->kern, (*p.nodeParams));
  return take_arguments(node->launch, p.nodeParams->kernelParams, p.nodeParams->extra);
}

ON(cuGraphExecGetFlags) { return *p.flags = 0, CUDA_SUCCESS; }

ON(cuGraphGetNodes) {
  FIND(graph, graphs, p.hGraph);
  if (p.nodes) std::copy_n(graph->begin(), std::min(*p.numNodes, graph->size()), p.nodes);
  *p.numNodes = graph->size();
  return CUDA_SUCCESS;
}

ON(cuGraphNodeGetType) {
  FIND(node, nodes, p.hNode);
  *p.type = node->type;
  return CUDA_SUCCESS;
}

ON(cuGraphNodeGetDependencies_v2) {
  FIND(node, nodes, p.hNode);
  if (p.dependencies && node->previous) *p.dependencies = node->previous, *p.edgeData = {};
  *p.numDependencies = node->previous != nullptr;
  return CUDA_SUCCESS;
}

ON(cuGraphKernelNodeGetParams_v2) {
  FIND(node, nodes, p.hNode);
  auto &[handle, grid, block, shared_bytes, arguments] = node->launch;
  node->pointers.clear();
  for (std::string &argument : arguments) node->pointers.push_back(argument.data());
  *p.nodeParams = {
      handle, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes, node->pointers.data()};
  if (kernels.count((CUkernel)handle)) p.nodeParams->func = nullptr, p.nodeParams->kern = (CUkernel)handle;
  p.nodeParams->ctx = current();
  return CUDA_SUCCESS;
}

ON(cuGraphKernelNodeGetAttribute) {
  NOTE("%d", p.attr);
  *p.value_out = {};
  return CUDA_SUCCESS;
}

ON(cuGraphMemsetNodeGetParams) {
  FIND(node, nodes, p.hNode);
  *p.nodeParams = node->memset;
  return CUDA_SUCCESS;
}

ON(cuGraphInstantiateWithFlags) {
  FIND(graph, graphs, p.hGraph);
  Exec exec;
  for (CUgraphNode node : *graph) exec.push_back({node, nodes[node]});
  static uint64_t last_id = 1ull << 32;
  for (auto &[original, node] : exec) {
    node.id_in_exec = ++last_id;
    tell_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, node.id_in_exec);
    tell_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, node.id_in_exec, original);
  }
  *p.phGraphExec = execs.add(exec);
  return CUDA_SUCCESS;
}

ON(cuGraphExecUpdate_v2) {
  FIND(exec, execs, p.hGraphExec);
  FIND(graph, graphs, p.hGraph);
  CHECK(exec->size() == graph->size(), GRAPH_EXEC_UPDATE_FAILURE);
  for (size_t i = 0; i < exec->size(); i++) (*exec)[i].second.launch = nodes[(*graph)[i]].launch;
  return CUDA_SUCCESS;
}

static CUresult find_in(CUgraphExec handle, CUgraphNode wanted, Node **found) {
  FIND(exec, execs, handle);
  FIND(source, nodes, wanted);
  for (auto &[node, copy] : *exec)
    if (node == wanted) return *found = &copy, CUDA_SUCCESS;
  return offence("a node of another graph", CUDA_ERROR_INVALID_VALUE);
}

template <class Params>
static CUresult set_kernel(CUgraphExec exec, CUgraphNode handle, const Params &it) {
  Node *node;
  Launch launch = LAUNCH(it.func ?: (CUfunction)it.kern, it);
  if (kernels.count((CUkernel)it.func)) return offence("a CUkernel as `func`");
  TRY(find_in(exec, handle, &node) ?: take_arguments(launch, it.kernelParams, it.extra));
  NOTE("node=%#zx%s", (size_t)handle,
       functions.count(it.func) && functions[it.func].is_instrumented ? " instrumented" : "");
  node->launch = launch;
  return CUDA_SUCCESS;
}

ON(cuGraphExecKernelNodeSetParams_v2) { return set_kernel(p.hGraphExec, p.hNode, *p.nodeParams); }

ON(cuGraphExecNodeSetParams) { return set_kernel(p.hGraphExec, p.hNode, p.nodeParams->kernel); }

ON(cuGraphExecMemsetNodeSetParams) {
  Node *node;
  TRY(find_in(p.hGraphExec, p.hNode, &node));
  CHECK(bytes_at(p.memsetParams->dst, p.memsetParams->width), INVALID_VALUE);
  node->memset = *p.memsetParams;
  return CUDA_SUCCESS;
}

ON(cuGraphNodeSetEnabled) {
  Node *node;
  TRY(find_in(p.hGraphExec, p.hNode, &node));
  node->is_enabled = p.isEnabled;
  return CUDA_SUCCESS;
}

ON(cuGraphLaunch) {
  FIND(exec, execs, p.hGraph);
  TRY(use(p.hStream));
  for (auto &[handle, node] : *exec)
    if (node.is_enabled) TRY(perform(node));
  return CUDA_SUCCESS;
}

ON(cuGraphExecDestroy) {
  FIND(exec, execs, p.hGraphExec);
  execs.erase(p.hGraphExec);
  return CUDA_SUCCESS;
}
