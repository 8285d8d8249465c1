// Graphs: a result for each kernel node at each replay, and none at capture.
#include "scenario.cuh"

__constant__ int repeats;
extern "C" __global__ void reads_constant(int *total) { mark(repeats), atomicAdd(total, repeats); }

cudaGraph_t capture(std::function<void(cudaStream_t)> launches) {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launches(stream);
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

// One node of `work` for each of `times`, in a chain.
cudaGraph_t chain(int *total, std::vector<int> times) {
  return capture([&](cudaStream_t stream) { for (int each : times) launch_work(total, 1, each, stream); });
}

cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t exec;
  CHECK(cudaGraphInstantiate(&exec, graph));
  return exec;
}

void replay(cudaGraphExec_t exec, std::vector<int> times, cudaStream_t stream = 0) {
  CHECK(cudaGraphLaunch(exec, stream));
  for (int each : times) expect("work", 2 * each);
}

struct Node {
  int *total, times;
  void *arguments[2] = {&total, &times};
  cudaKernelNodeParams params = {(void *)work, dim3(1), dim3(64), 0, arguments, nullptr};

  cudaGraphNode_t add_to(cudaGraph_t graph, std::vector<cudaGraphNode_t> after = {}) {
    cudaGraphNode_t node;
    CHECK(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &params));
    return node;
  }
};

cudaGraph_t new_graph() {
  cudaGraph_t graph;
  CHECK(cudaGraphCreate(&graph, 0));
  return graph;
}

void captured_and_destroyed() {
  int *total = zeros();
  cudaGraph_t graph = chain(total, {1, 2, 3});
  cudaGraphExec_t first = instantiate(graph), second = instantiate(graph);
  CHECK(cudaGraphDestroy(graph));
  for (int i = 0; i < 3; ++i) replay(first, {1, 2, 3});
  CHECK(cudaGraphExecDestroy(first));
  replay(second, {1, 2, 3});
  CHECK(cudaGraphExecDestroy(second));
  show(total);
}

void launches_beside_a_capture() {
  int *total = zeros();
  cudaStream_t other = new_stream();
  cudaGraph_t graph = capture([&](cudaStream_t stream) {
    for (int i = 0; i < 3000; ++i) expect_work(total, 1, i % 5, other);
    launch_work(total, 1, 9, stream);
  });
  replay(instantiate(graph), {9}), show(total);
}

void replays_on_many_streams() {
  int *total = zeros();
  std::vector<int> times;
  for (int i = 0; i < 100; ++i) times.push_back(i);
  cudaGraphExec_t exec = instantiate(chain(total, times));
  cudaStream_t streams[] = {new_stream(), new_stream(), cudaStreamPerThread};
  for (int i = 0; i < 60; ++i) replay(exec, times, streams[i % 3]);
  show(total);
}

void nodes_updated() {
  int *total = zeros();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t first = Node{total, 1}.add_to(graph), second = Node{total, 2}.add_to(graph, {first});
  cudaGraphExec_t exec = instantiate(graph);
  replay(exec, {1, 2});
  Node changed{total, 7};
  CHECK(cudaGraphExecKernelNodeSetParams(exec, second, &changed.params));
  replay(exec, {1, 7});
  cudaKernelNodeParams seen;
  CHECK(cudaGraphKernelNodeGetParams(second, &seen));
  printf("the graph's own node: %d %d\n", seen.func == (void *)work, *(int *)seen.kernelParams[1]);
  show(total);
}

void node_disabled() {
  int *total = zeros();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t first = Node{total, 1}.add_to(graph);
  Node{total, 2}.add_to(graph, {first});
  cudaGraphExec_t exec = instantiate(graph);
  replay(exec, {1, 2});
  CHECK(cudaGraphNodeSetEnabled(exec, first, 0));
  replay(exec, {2});
  CHECK(cudaGraphNodeSetEnabled(exec, first, 1));
  replay(exec, {1, 2}), show(total);
}

// The second graph is built in another order, so the nodes must be paired by their edges.
void whole_graph_updated() {
  int *total = zeros();
  auto diamond = [&](int scale, bool left_first) {
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t top = Node{total, scale}.add_to(graph), sides[2];
    for (int side : {+!left_first, +left_first}) sides[side] = Node{total, scale * (2 + side)}.add_to(graph, {top});
    Node{total, scale * 4}.add_to(graph, {sides[0], sides[1]});
    return graph;
  };
  cudaGraphExec_t exec = instantiate(diamond(1, true));
  replay(exec, {1, 2, 3, 4});
  cudaGraphExecUpdateResultInfo info;
  CHECK(cudaGraphExecUpdate(exec, diamond(10, false), &info));
  replay(exec, {10, 20, 30, 40});
  printf("another shape: %d\n", cudaGraphExecUpdate(exec, chain(total, {5}), &info)), cudaGetLastError();
  replay(exec, {10, 20, 30, 40}), show(total);
}

// A clone of a graph that has run holds the program's own kernels and arguments.
void cloned() {
  int *total = zeros();
  cudaGraph_t graph = new_graph(), clone;
  cudaGraphNode_t first = Node{total, 1}.add_to(graph), twin;
  Node{total, 2}.add_to(graph, {first});
  cudaGraphExec_t exec = instantiate(graph);
  replay(exec, {1, 2});
  CHECK(cudaGraphClone(&clone, graph));
  CHECK(cudaGraphNodeFindInClone(&twin, first, clone));
  cudaKernelNodeParams seen;
  CHECK(cudaGraphKernelNodeGetParams(twin, &seen));
  printf("the clone's node: %d %d\n", seen.func == (void *)work, *(int *)seen.kernelParams[1]);
  Node changed{total, 5};
  CHECK(cudaGraphKernelNodeSetParams(twin, &changed.params));
  replay(instantiate(clone), {5, 2}), replay(exec, {1, 2});
  cudaGraphExecUpdateResultInfo info;
  CHECK(cudaGraphExecUpdate(exec, clone, &info));
  replay(exec, {5, 2}), show(total);
}

void child_graphs() {
  int *total = zeros();
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t first = Node{total, 1}.add_to(graph), child;
  CHECK(cudaGraphAddChildGraphNode(&child, graph, &first, 1, chain(total, {2, 3})));
  cudaGraphExec_t exec = instantiate(graph);
  for (int i = 0; i < 2; ++i) replay(exec, {1, 2, 3});
  CHECK(cudaGraphExecChildGraphNodeSetParams(exec, child, chain(total, {4, 5})));
  replay(exec, {1, 4, 5}), show(total);
}

// All its nodes launch the same kernel in the same shape, so only their order tells them apart.
void nodes_around_child_graphs() {
  int *total = zeros();
  auto around = [&](int before, std::vector<cudaGraph_t> children, int after) {
    cudaGraph_t graph = new_graph();
    cudaGraphNode_t last = Node{total, before}.add_to(graph);
    for (cudaGraph_t child : children) {
      cudaGraphNode_t previous = last;
      CHECK(cudaGraphAddChildGraphNode(&last, graph, &previous, 1, child));
    }
    Node{total, after}.add_to(graph, {last});
    return graph;
  };
  cudaGraphExec_t exec = instantiate(around(1, {around(2, {chain(total, {3, 4})}, 5), chain(total, {6, 7})}, 8));
  CHECK(cudaGraphUpload(exec, 0));
  for (int i = 0; i < 2; ++i) replay(exec, {1, 2, 3, 4, 5, 6, 7, 8});
  show(total);
}

void constants_set_between_replays() {
  int *total = zeros();
  cudaGraphExec_t exec = instantiate(capture([&](cudaStream_t stream) { reads_constant<<<1, 32, 0, stream>>>(total); }));
  for (int value : {3, 8}) {
    CHECK(cudaMemcpyToSymbol(repeats, &value, sizeof value));
    CHECK(cudaGraphLaunch(exec, 0));
    expect("reads_constant", value), show(total);
  }
}

extern "C" __global__ void sets(int *place, int value) { *place = value; }

// Copies, fills and kernels of the graph each change the constant ahead of a node that reads it.
void constants_set_by_the_graph() {
  int *total = zeros(2), *address;
  CHECK(cudaGetSymbolAddress((void **)&address, repeats));
  launch_work(total + 1, 1, 1), expect("work", 2), show(total, 2);
  cudaGraphExec_t exec = instantiate(capture([&](cudaStream_t stream) {
    CHECK(cudaMemcpyToSymbolAsync(repeats, total + 1, sizeof(int), 0, cudaMemcpyDeviceToDevice, stream));
    reads_constant<<<1, 32, 0, stream>>>(total);
    for (int value = 1; value < 20; ++value) {
      if (value % 2) sets<<<1, 1, 0, stream>>>(address, value);
      else CHECK(cudaMemsetAsync(address, value, 1, stream));
      reads_constant<<<512, 32, 0, stream>>>(total);
    }
  }));
  for (int round = 0; round < 3; ++round) {
    CHECK(cudaGraphLaunch(exec, 0));
    expect("reads_constant", 64);
    for (int value = 1; value < 20; ++value) {
      if (value % 2) expect("sets", 0);
      expect("reads_constant", 512 * value);
    }
  }
  show(total, 2);
}

extern "C" __global__ void updates(const cudaGraphDeviceNode_t *node, int times) {
  cudaGraphKernelNodeSetParam(*node, sizeof(int *), times);
}

// A launch changes an argument of a node once, and each replay must keep that.
void updated_from_the_device() {
  int *total = zeros();
  auto *node = (cudaGraphDeviceNode_t *)zeros(2);
  cudaLaunchAttribute attribute = {cudaLaunchAttributeDeviceUpdatableKernelNode};
  attribute.val.deviceUpdatableKernelNode = {1, nullptr};
  cudaGraphExec_t exec = instantiate(capture([&](cudaStream_t stream) {
    cudaLaunchConfig_t config = {1, 64, 0, stream, &attribute, 1};
    CHECK(cudaLaunchKernelEx(&config, work, total, 1));
  }));
  CHECK(cudaMemcpy(node, &attribute.val.deviceUpdatableKernelNode.devNode, sizeof *node, cudaMemcpyHostToDevice));
  CHECK(cudaGraphUpload(exec, 0));
  updates<<<1, 1>>>(node, 10), expect("updates", 0);
  for (int round = 0; round < 3; ++round) {
    CHECK(cudaDeviceSynchronize() || cudaGraphLaunch(exec, 0));
    expect("work", 2 * 10);
  }
  show(total);
}

// Its nodes are shared from replay to replay, between which the program changes one, waits, or launches a kernel.
void replays_that_repeat() {
  int *total = zeros();
  cudaGraph_t graph = new_graph();
  std::vector<cudaGraphNode_t> last;
  auto blocks = [](int index) { return 1 << index % 14; };
  for (int index = 0; index < 600; ++index) {
    Node node{total, 1 + index % 5};
    node.params.gridDim = blocks(index);
    last = {node.add_to(graph, last)};
  }
  cudaGraphExec_t exec = instantiate(graph);
  Node changed{total, 9};
  for (int round = 0; round < 12; ++round) {
    if (round == 4) expect_work(total, 1, 3);
    if (round == 8) CHECK(cudaGraphExecKernelNodeSetParams(exec, last[0], &changed.params));
    CHECK(cudaGraphLaunch(exec, 0));
    for (int index = 0; index < 600; ++index)
      expect("work", round >= 8 && index == 599 ? 2 * 9 : 2 * blocks(index) * (1 + index % 5));
    if (round % 3 == 0) CHECK(cudaDeviceSynchronize());
  }
  show(total);
}

// Each execution takes the next of `values` as the condition.
extern "C" __global__ void decides(cudaGraphConditionalHandle handle, int *values) {
  mark(1), cudaGraphSetConditional(handle, values[++values[0]]);
}

struct Conditional {
  cudaGraphConditionalHandle handle;
  cudaGraphNode_t node;
  cudaGraph_t *bodies;
  int *values;

  cudaGraphNode_t decide(cudaGraph_t graph, std::vector<cudaGraphNode_t> after = {}) {
    void *arguments[] = {&handle, &values};
    cudaKernelNodeParams params = {(void *)decides, dim3(1), dim3(1), 0, arguments, nullptr};
    cudaGraphNode_t decision;
    CHECK(cudaGraphAddKernelNode(&decision, graph, after.data(), after.size(), &params));
    return decision;
  }

  // Adds a node that decides, and the conditional node after it.
  Conditional(cudaGraph_t graph, cudaGraphConditionalNodeType type, unsigned size, std::vector<int> conditions) {
    values = zeros(1 + conditions.size());
    CHECK(cudaMemcpy(values + 1, conditions.data(), conditions.size() * sizeof(int), cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize() || cudaGraphConditionalHandleCreate(&handle, graph));
    cudaGraphNode_t decision = decide(graph);
    cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
    params.conditional = {handle, type, size};
    CHECK(cudaGraphAddNode(&node, graph, &decision, nullptr, 1, &params));
    bodies = params.conditional.phGraph_out;
  }
};

// The conditions of loops that make so many `turns`.
std::vector<int> loops(std::vector<int> turns) {
  std::vector<int> conditions;
  for (int each : turns) conditions.insert(conditions.end(), each, 1), conditions.push_back(0);
  return conditions;
}

void conditional_loop() {
  int *total = zeros();
  std::vector<int> turns = {3, 0, 1, 1000, 0, 7, 7, 7, 7, 2};
  cudaGraph_t graph = new_graph();
  Conditional loop(graph, cudaGraphCondTypeWhile, 1, loops(turns));
  Node wide{total, 5};
  wide.params.gridDim = 300;
  loop.decide(loop.bodies[0], {wide.add_to(loop.bodies[0])});
  Node{total, 2}.add_to(graph, {loop.node});
  cudaGraphExec_t exec = instantiate(graph);
  CHECK(cudaGraphDestroy(graph));
  for (int each : turns) {
    CHECK(cudaGraphLaunch(exec, 0));
    expect("decides", 1), expect("work", 2 * 300 * 5 * each), expect("decides", each), expect("work", 2 * 2);
    if (each == 7) CHECK(cudaDeviceSynchronize());
  }
  show(total);
}

// A switch, of which one body is captured, one has a child graph, and one has an `if` with an `else`.
void conditional_nested() {
  int *total = zeros();
  std::vector<int> choices = {0, 1, 2, 3, 2, 0};
  cudaGraph_t graph = new_graph();
  Conditional outer(graph, cudaGraphCondTypeSwitch, 3, choices);
  cudaStream_t stream = new_stream();
  CHECK(cudaStreamBeginCaptureToGraph(stream, outer.bodies[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  launch_work(total, 1, 3, stream);
  CHECK(cudaStreamEndCapture(stream, nullptr));
  cudaGraphNode_t child;
  CHECK(cudaGraphAddChildGraphNode(&child, outer.bodies[1], nullptr, 0, chain(total, {5})));
  Conditional inner(outer.bodies[2], cudaGraphCondTypeIf, 2, {1, 0});
  Node{total, 7}.add_to(inner.bodies[0]), Node{total, 11}.add_to(inner.bodies[1]);
  cudaGraphExec_t exec = instantiate(graph);
  int seconds = 0;
  for (int choice : choices) {
    CHECK(cudaGraphLaunch(exec, 0));
    seconds += choice == 2;
    expect("decides", 1), expect("work", 2 * 3 * (choice == 0)), expect("work", 2 * 5 * (choice == 1));
    expect("decides", choice == 2);
    expect("work", 2 * 7 * (choice == 2 && seconds == 1)), expect("work", 2 * 11 * (choice == 2 && seconds == 2));
  }
  show(total);
}

// Such replays are of gpuinst's own executable graph, which must be as the program's is.
void changed_after_many_replays() {
  int *total = zeros(2);
  cudaGraph_t graph = new_graph();
  cudaGraphNode_t memset, copy;
  cudaMemsetParams fill = {total, 0, 5, sizeof(int), 1, 1};
  CHECK(cudaGraphAddMemsetNode(&memset, graph, nullptr, 0, &fill));
  cudaGraphNode_t kernel = Node{total, 3}.add_to(graph, {memset});
  CHECK(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, total + 1, total, sizeof(int), cudaMemcpyDefault));
  cudaGraphExec_t first = instantiate(graph), second = instantiate(graph);
  // Neither of those is affected.
  fill.value = 6;
  CHECK(cudaGraphMemsetNodeSetParams(memset, &fill));
  cudaStream_t streams[] = {new_stream(), new_stream()};
  auto replay_often = [&](cudaGraphExec_t exec) {
    for (int i = 0; i < 8; ++i) {
      replay(exec, {3}, streams[i % 2]), replay(exec, {3}, streams[i % 3 % 2]);
      show(total, 2);
    }
  };
  replay_often(first), replay_often(second);
  fill.value = 7;
  CHECK(cudaGraphExecMemsetNodeSetParams(first, memset, &fill));
  CHECK(cudaGraphExecMemcpyNodeSetParams1D(second, copy, total, total + 1, sizeof(int), cudaMemcpyDefault));
  replay_often(first), replay_often(second);
}

void conditional_updated() {
  int *total = zeros();
  cudaGraphNode_t body;
  auto looping = [&](int times) {
    cudaGraph_t graph = new_graph();
    Conditional loop(graph, cudaGraphCondTypeWhile, 1, loops({2, 2, 2}));
    loop.decide(loop.bodies[0], {body = Node{total, times}.add_to(loop.bodies[0])});
    return graph;
  };
  cudaGraphExec_t exec = instantiate(looping(1));
  auto replay_with = [&](int times) {
    CHECK(cudaGraphLaunch(exec, 0));
    expect("decides", 1), expect("work", 2 * 2 * times), expect("decides", 2), show(total);
  };
  replay_with(1);
  Node changed{total, 4};
  CHECK(cudaGraphExecKernelNodeSetParams(exec, body, &changed.params));
  replay_with(4);
  cudaGraphExecUpdateResultInfo info;
  CHECK(cudaGraphExecUpdate(exec, looping(9), &info));
  replay_with(9), replay_with(9);
}

int main(int argc, char **argv) {
  return run({SCENARIO(captured_and_destroyed), SCENARIO(launches_beside_a_capture), SCENARIO(replays_on_many_streams),
              SCENARIO(nodes_updated), SCENARIO(node_disabled), SCENARIO(whole_graph_updated), SCENARIO(cloned),
              SCENARIO(child_graphs), SCENARIO(nodes_around_child_graphs),
              SCENARIO(constants_set_between_replays), SCENARIO(constants_set_by_the_graph),
              SCENARIO(updated_from_the_device), SCENARIO(replays_that_repeat), SCENARIO(changed_after_many_replays),
              SCENARIO(conditional_loop),
              SCENARIO(conditional_nested), SCENARIO(conditional_updated)},
             argc, argv);
}
