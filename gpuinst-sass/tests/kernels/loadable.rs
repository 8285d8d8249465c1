//! Code as a program gives it to the driver, against nvcc's files and cuobjdump.

use gpuinst_sass::{CodeFormat, CodeMap, Cubin, Image, ImageKind, SourceLines, images};

use crate::containers::FATBINS;
use crate::support::{Attributes, CORPUS, compile, stored};

/// Fails if a byte beyond `file` is asked for.
fn delimited(file: &[u8]) -> Option<&[u8]> {
    CodeFormat::delimit(&|size| Some(&file[..size]))
}

#[test]
fn code_in_memory_ends_where_its_file_does() {
    for file in CORPUS.iter().map(|module| &module.bytes).chain(&*FATBINS) {
        assert!(delimited(file) == Some(file));
        let cut = &file[..file.len() - 1];
        assert_eq!(CodeFormat::delimit(&|size| cut.get(..size)), None);
    }
}

#[test]
fn a_table_of_countless_empty_entries_delimits_nothing() {
    let mut file = CORPUS[0].bytes.clone();
    let table = u64::from_le_bytes(*file[40..].first_chunk().unwrap()) as usize;
    // With neither a size nor a count in the header, the first entry has the count.
    file[58..62].fill(0);
    file[table + 32..table + 40].fill(0x7f);
    assert_eq!(delimited(&file), None);
}

#[test]
fn relocations_for_a_section_that_is_not_there_are_refused_whatever_their_flags() {
    const RELA: u8 = 4;
    const EXECUTE: u8 = 4;
    let mut file = CORPUS[0].bytes.clone();
    let table = u64::from_le_bytes(*file[40..].first_chunk().unwrap()) as usize;
    let header = file[table..].chunks_exact_mut(64).find(|it| it[4..8] == [RELA, 0, 0, 0]).unwrap();
    header[8] |= EXECUTE;
    header[44..48].fill(0x33);
    assert!(Cubin::parse(&file).err().unwrap().to_string().ends_with("points outside the file"));
}

#[test]
fn sections_that_each_span_the_whole_file_are_refused() {
    let mut file = CORPUS[0].bytes.clone();
    let (table, count) = (file.len().next_multiple_of(8), u16::from_le_bytes([file[60], file[61]]));
    let old = u64::from_le_bytes(*file[40..].first_chunk().unwrap()) as usize;
    file.resize(table, 0);
    file.extend_from_within(old..old + 64 * usize::from(count));
    let whole = [1 << 32, 0, 0, 0, table as u64, 0, 1, 0].map(u64::to_le_bytes).concat();
    file.extend(whole.repeat(40));
    file[40..48].copy_from_slice(&(table as u64).to_le_bytes());
    let mut problem = |more: u16| {
        file[60..62].copy_from_slice(&(count + more).to_le_bytes());
        Cubin::parse(&file).err().map(|error| error.to_string())
    };
    assert_eq!(problem(2), None);
    assert!(problem(40).unwrap().ends_with("lie on top of each other"));
}

#[test]
fn a_gpu_gets_the_newest_code_that_it_can_run() {
    let targets = "-gencode arch=compute_80,code=[sm_80,sm_86,compute_80] -gencode arch=compute_90,code=sm_90 \
        -gencode arch=compute_90a,code=[sm_90a,compute_90a]";
    let fatbin = compile("__global__ void first() {}", &format!("-fatbin {targets}"));
    let all = images(&fatbin).unwrap();
    let best =
        |kind| [75, 80, 89, 90, 100].map(|gpu| Image::best(&all, kind, gpu).map_or("".into(), Image::target));
    assert_eq!(best(ImageKind::Cubin), ["", "sm_80", "sm_86", "sm_90a", ""]);
    assert_eq!(best(ImageKind::Ptx), ["", "compute_80", "compute_80", "compute_90a", "compute_80"]);
    all.iter().for_each(|image| assert_eq!(image.kernel_names().unwrap(), ["_Z5firstv"]));
}

#[test]
fn parameters_lie_where_cuobjdump_says() {
    let source = "template <int N> struct alignas(16) Block { char bytes[N]; };
        extern \"C\" __global__ void little(char, double, Block<48>, short) {}
        extern \"C\" __global__ void large(char, Block<20000>, int) {}";
    let bytes = compile(source, "-cubin -arch=sm_90");
    let kernels = Cubin::parse(&bytes).unwrap().kernels().unwrap();
    for (name, sizes) in [("little", &[1, 8, 48, 2][..]), ("large", &[1, 20000, 4])] {
        let found = &kernels.iter().find(|kernel| kernel.name == name).unwrap().parameters;
        let found = Vec::from_iter(found.iter().map(|bytes| (bytes.start.into(), bytes.len() as u64)));
        assert_eq!(found, Attributes::read(stored(&bytes).path(), name).parameters());
        assert_eq!(Vec::from_iter(found.iter().map(|parameter| parameter.1)), sizes);
    }
}

/// The decoded kernels' functions and lines are checked against nvdisasm elsewhere.
#[test]
fn a_map_names_the_function_and_line_of_each_offset() {
    let (mut in_callees, mut with_lines) = (0, 0);
    for module in CORPUS.iter().filter(|module| module.path.to_string_lossy().contains("control")) {
        let cubin = Cubin::parse(&module.bytes).unwrap();
        for kernel in &module.kernels {
            let map = CodeMap::read(&cubin, &kernel.info().name).unwrap().unwrap();
            let (lines, routines) = (SourceLines::read(&cubin, kernel).unwrap(), kernel.routines());
            for routine in routines.iter().filter(|routine| routine.section == routines[0].section) {
                for instruction in &kernel.instructions()[routine.ids.clone()] {
                    assert_eq!(
                        map.at(instruction.offset().into()),
                        Some((&*routine.name, lines.of(instruction)))
                    );
                    in_callees += usize::from(routine.ids.start > 0);
                    with_lines += usize::from(lines.of(instruction).is_some());
                }
            }
            assert_eq!(map.at(kernel.info().code_bytes), None);
        }
        assert!(CodeMap::read(&cubin, "nothing").unwrap().is_none());
    }
    assert!(in_callees > 0 && with_lines > 0);
}

#[test]
fn a_module_can_use_variables_that_lie_elsewhere() {
    const ADDRESS: u64 = 0x7f12_3456_7800;
    let bytes = compile("__device__ int calls; __global__ void count() { calls++; }", "-cubin -arch=sm_90");
    let cubin = Cubin::parse(&bytes).unwrap();
    let moved = cubin.with_variables_at(&mut |name| (name == "calls").then_some(ADDRESS)).unwrap().unwrap();
    assert!(moved.windows(8).any(|word| word == ADDRESS.to_le_bytes()));
    assert_eq!((cubin.variables().len(), Cubin::parse(&moved).unwrap().variables().len()), (1, 0));
    assert!(cubin.with_variables_at(&mut |_| None).unwrap_err().to_string().contains("calls"));

    let without = compile("__global__ void nothing() {}", "-cubin -arch=sm_90");
    assert_eq!(Cubin::parse(&without).unwrap().with_variables_at(&mut |_| None).unwrap(), None);
}
