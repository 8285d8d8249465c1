// Modules, libraries and kernels. A kernel's parameters are read from its cubin, as the real driver does.
#pragma once
#include <elf.h>
#include <unistd.h>

#include "memory.h"

struct Parameter {
  size_t offset, size;
};
struct Function {
  std::string name;
  CUmodule module;
  std::vector<Parameter> parameters;
  // It has one more parameter than the first kernel of its name.
  bool is_instrumented;
  // Its counts are derived from the grid, unless warps leave its converged path.
  bool is_derived;
  std::map<int, int> attributes = {{CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024}};
};
struct Module {
  std::string cubin;
  CUcontext context;
  std::map<std::string, CUfunction> functions;
  std::map<std::string, CUdeviceptr> variables;
};
// Its module is loaded when it is first needed.
struct Library {
  std::string cubin;
  CUmodule module;
};
struct Kernel {
  std::string name;
  CUlibrary library;
};
static auto &functions = lasting<Table<CUfunction, Function, 0x30000>>();
static auto &modules = lasting<Table<CUmodule, Module, 0x40000>>();
static auto &libraries = lasting<Table<CUlibrary, Library, 0x50000>>();
static auto &kernels = lasting<Table<CUkernel, Kernel, 0x60000>>();

static std::string read_file(const std::string &path) {
  std::string bytes(1 << 20, 0);
  FILE *file = fopen(path.c_str(), "re");
  bytes.resize(file ? fread(&bytes[0], 1, bytes.size(), file) : 0);
  return file && fclose(file), bytes;
}

// With FAKE_HAS_A100 there is a second GPU, which has one context at a time.
static CUcontext on_a100;

// PTX is assembled by the program FAKE_PTXAS, in the current folder.
static std::string cubin_of(const void *image) {
  auto *header = (const Elf64_Ehdr *)image;
  if (!memcmp(image, ELFMAG, SELFMAG)) {
    size_t size = std::max(header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr),
                           header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr));
    return std::string((const char *)image, size);
  }
  FILE *source = fopen("jit.ptx", "we");
  fputs((const char *)image, source), fclose(source);
  auto command = text("\"$FAKE_PTXAS\" -arch=sm_%d jit.ptx -o jit.cubin", on_a100 && current() == on_a100 ? 80 : 90);
  return system(command.c_str()) ? "" : read_file("jit.cubin");
}

// A record of `.nv.info.KERNEL` has a format, an id, and a value or the length of one.
static std::vector<Parameter> parameters_in(const uint8_t *at, const uint8_t *end) {
  enum { SIZED = 4, KPARAM_INFO = 0x17 };
  std::vector<Parameter> all;
  for (; at < end; at += 4 + (at[0] == SIZED ? *(uint16_t *)(at + 2) : 0)) {
    if (at[1] != KPARAM_INFO) continue;
    size_t ordinal = *(uint16_t *)(at + 8);
    all.resize(std::max(all.size(), ordinal + 1));
    all[ordinal] = {*(uint16_t *)(at + 10), *(uint32_t *)(at + 12) >> 18};
  }
  return all;
}

static void tell_module(CUpti_CallbackId id, CUmodule handle) {
  Module &module = modules[handle];
  CUpti_ModuleResourceData data = {(uint32_t)(size_t)handle, module.cubin.size(), module.cubin.data()};
  tell_resource(id, module.context, &data);
}

static CUresult load(CUmodule *handle, const std::string &cubin, bool is_programs = call->is_programs) {
  static auto &first_counts = lasting<std::map<std::string, size_t>>();
  NEEDS_CONTEXT;
  ENDS_CAPTURES;
  CHECK(!cubin.empty(), INVALID_IMAGE);
  CHECK((((Elf64_Ehdr *)cubin.data())->e_flags >> 8 & 0xff) == (current() == on_a100 ? 80 : 90), NO_BINARY_FOR_GPU);
  Module &module = modules[ *handle = modules.add({cubin, current()}, is_programs)];
  auto *bytes = (const uint8_t *)cubin.data();
  auto *header = (const Elf64_Ehdr *)bytes;
  auto *sections = (const Elf64_Shdr *)(bytes + header->e_shoff);
  auto string = [&](size_t table, size_t offset) { return std::string(&cubin[sections[table].sh_offset + offset]); };
  for (auto *section = sections; section < sections + header->e_shnum; section++) {
    auto *start = bytes + section->sh_offset, *end = start + section->sh_size;
    if (std::string name = string(header->e_shstrndx, section->sh_name); name.find(".nv.info.") == 0) {
      Function function = {name.substr(9), *handle, parameters_in(start, end)};
      function.is_instrumented =
          function.parameters.size() > first_counts.emplace(function.name, function.parameters.size()).first->second;
      // The general code enters that path with BRA.CONV ~URZ.
      for (size_t at = 0; at + 8 <= cubin.size(); at += 16)
        function.is_derived |= (*(const uint64_t *)(bytes + at) & 0x3ff00ffff) == 0x37f007947;
      module.functions[function.name] = functions.add(function, is_programs);
      NOTE("%s%s", function.name.c_str(), function.is_instrumented ? "'" : "");
    }
    for (auto *symbol = (const Elf64_Sym *)start; section->sh_type == SHT_SYMTAB && symbol < (const Elf64_Sym *)end;
         symbol++)
      if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_size && symbol->st_shndx) {
        std::string name = string(section->sh_link, symbol->st_name);
        module.variables[name] = allocate(symbol->st_size, name + (is_programs ? "" : "'"));
      }
  }
  tell_module(CUPTI_CBID_RESOURCE_MODULE_LOADED, *handle);
  return CUDA_SUCCESS;
}

static CUresult unload(CUmodule handle) {
  FIND(module, modules, handle);
  tell_module(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, handle);
  for (auto &[name, function] : module->functions)
    NOTE("%s%s", name.c_str(), functions[function].is_instrumented ? "'" : ""), functions.erase(function);
  for (auto &[name, address] : module->variables) allocations.erase(address);
  for (auto &[other, library] : libraries)
    if (library.module == handle) library.module = nullptr;
  modules.erase(handle);
  return CUDA_SUCCESS;
}

static CUresult module_of(CUmodule *module, CUlibrary handle) {
  FIND(library, libraries, handle);
  if (!library->module) TRY(load(&library->module, library->cubin, true));
  *module = library->module;
  return CUDA_SUCCESS;
}

// A launch takes a CUkernel in place of a CUfunction.
static CUresult resolve(CUfunction *handle) {
  CUmodule module;
  if (Kernel *kernel = kernels.get((CUkernel)*handle)) {
    TRY(module_of(&module, kernel->library));
    *handle = modules[module].functions[kernel->name];
  }
  FIND(function, functions, *handle);
  return CUDA_SUCCESS;
}

static CUresult parameter(CUfunction handle, size_t index, size_t *offset, size_t *size) {
  TRY(resolve(&handle));
  auto &all = functions[handle].parameters;
  CHECK(index < all.size(), INVALID_VALUE);
  *offset = all[index].offset;
  *size = all[index].size;
  return CUDA_SUCCESS;
}

ON(cuModuleLoad) { return load(p.module, read_file(p.fname)); }

ON(cuModuleLoadData) { return load(p.module, cubin_of(p.image)); }

ON(cuModuleUnload) { return unload(p.hmod); }

ON(cuModuleGetFunction) {
  FIND(module, modules, p.hmod);
  CHECK(module->functions.count(p.name), NOT_FOUND);
  *p.hfunc = module->functions[p.name];
  return CUDA_SUCCESS;
}

ON(cuModuleGetFunctionCount) {
  FIND(module, modules, p.mod);
  *p.count = module->functions.size();
  return CUDA_SUCCESS;
}

ON(cuModuleEnumerateFunctions) {
  FIND(module, modules, p.mod);
  CUfunction *next = p.functions;
  for (auto &[name, function] : module->functions) *next++ = function;
  return CUDA_SUCCESS;
}

ON(cuModuleGetGlobal_v2) {
  FIND(module, modules, p.hmod);
  NOTE("%s", p.name);
  CHECK(module->variables.count(p.name), NOT_FOUND);
  *p.dptr = module->variables[p.name];
  if (p.bytes) *p.bytes = allocations[*p.dptr].bytes;
  return CUDA_SUCCESS;
}

ON(cuLibraryLoadData) {
  *p.library = libraries.add({cubin_of(p.code)});
  return CUDA_SUCCESS;
}

ON(cuLibraryGetKernel) {
  *p.pKernel = kernels.add({p.name, p.library});
  return CUDA_SUCCESS;
}

ON(cuLibraryGetModule) { return module_of(p.pMod, p.library); }

ON(cuLibraryUnload) {
  FIND(library, libraries, p.library);
  if (library->module) TRY(unload(library->module));
  libraries.erase(p.library);
  return CUDA_SUCCESS;
}

ON(cuKernelGetFunction) {
  CHECK(kernels.count(p.kernel), INVALID_HANDLE);
  return resolve(&(*p.pFunc = (CUfunction)p.kernel));
}

ON(cuKernelGetLibrary) {
  FIND(kernel, kernels, p.kernel);
  *p.pLib = kernel->library;
  return CUDA_SUCCESS;
}

ON(cuKernelGetParamInfo) { return parameter((CUfunction)p.kernel, p.paramIndex, p.paramOffset, p.paramSize); }

ON(cuFuncGetParamInfo) { return parameter(p.func, p.paramIndex, p.paramOffset, p.paramSize); }

// This is how a CUkernel is told from a CUfunction, so it is no offence.
ON(cuFuncGetModule) {
  CHECK(functions.count(p.hfunc), INVALID_HANDLE);
  *p.hmod = functions[p.hfunc].module;
  return CUDA_SUCCESS;
}

ON(cuFuncGetName) {
  FIND(function, functions, p.hfunc);
  *p.name = function->name.c_str();
  return CUDA_SUCCESS;
}

ON(cuFuncLoad) { return resolve(&p.function); }

ON(cuFuncGetAttribute) {
  FIND(function, functions, p.hfunc);
  NOTE("%d", p.attrib);
  *p.pi = function->attributes[p.attrib];
  return CUDA_SUCCESS;
}

ON(cuFuncSetAttribute) {
  FIND(function, functions, p.hfunc);
  NOTE("%d to %d", p.attrib, p.value);
  function->attributes[p.attrib] = p.value;
  return CUDA_SUCCESS;
}

ON(cuFuncSetCacheConfig) {
  FIND(function, functions, p.hfunc);
  NOTE("%s%s to %d", function->name.c_str(), function->is_instrumented ? "'" : "", p.config);
  return CUDA_SUCCESS;
}
