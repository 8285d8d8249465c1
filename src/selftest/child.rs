//! Runs parts of the self-test on a GPU. A wrong instruction ends all CUDA work in its process, so this is a child.

use anyhow::{Context, Result, ensure};
use gpuinst_core::launcher::verdict::Part;
use gpuinst_cuda::{Device, Driver, LaunchParams, LibCuda, Shape, Stream};
use gpuinst_sass::{Counters, Destination, Family, Instruction, Kernel, Operand, Rewritten};

use super::cases::{self, Case, Sum};
use super::code::Code;
use super::faults::Fault;
use super::kernels::{BLOCK, FILLING, Program, ROUNDS, Thread};

/// More than an SM holds at once, so that warps compete and later ones find used registers.
const BLOCKS_PER_SM: u32 = 20;
const SETS: u32 = 8;
const SET_BYTES: u32 = 1 << 14;
/// Each thread's values repeat no other's, but working out all of them for every kernel would take too long.
const SAMPLE_STEP: usize = 7;

/// A current context, with memory for the kernels' output and for the sets of slots.
pub struct Tester<'a> {
    driver: &'static LibCuda,
    code: &'a Code,
    fault: Option<Fault>,
    shape: Shape,
    out: u64,
    sets: u64,
}

impl<'a> Tester<'a> {
    pub fn new(
        driver: &'static LibCuda,
        device: &Device,
        code: &'a Code,
        fault: Option<Fault>,
    ) -> Result<Self> {
        driver.push_context(driver.primary_context(device.ordinal)?)?;
        let blocks = device.sms.max(1) * BLOCKS_PER_SM;
        let shape = Shape { grid: [blocks, 1, 1], block: [BLOCK, 1, 1], shared_bytes: 4 * BLOCK };
        let (out, sets) =
            (driver.alloc((4 * blocks * BLOCK) as usize)?, driver.alloc((SETS * SET_BYTES) as usize)?);
        Ok(Self { driver, code, fault, shape, out, sets })
    }

    fn threads(&self) -> u32 {
        self.shape.grid[0] * BLOCK
    }

    pub fn test(&self, part: Part, has_probes: bool) -> Result<()> {
        for &program in cases::programs(part) {
            let kernel = self.code.kernel(program)?;
            let sample =
                Vec::from_iter((0..self.threads()).step_by(SAMPLE_STEP).map(|it| program.1(it).value));
            for case in cases::cases(part, &kernel, has_probes)? {
                self.run(program, &kernel, &case, &sample)
                    .with_context(|| format!("{} with {}", program.0, case.name))?;
            }
        }
        Ok(())
    }

    fn run(&self, program: Program, kernel: &Kernel, case: &Case, sample: &[u32]) -> Result<()> {
        let (counters, mut rewritten) = self.code.rewrite(kernel, case)?;
        self.fault.inspect(|fault| fault.plant(kernel.arch().number, &mut rewritten.cubin));
        self.launch(program, &rewritten, case)?;

        let stored = self.read::<4>(self.out, self.threads())?;
        for ((thread, stored), &expected) in stored.into_iter().enumerate().step_by(SAMPLE_STEP).zip(sample) {
            let stored = u32::from_le_bytes(stored);
            ensure!(stored == expected, "thread {thread} stored {stored} and not {expected}");
        }
        let mut sums = vec![0_u64; rewritten.slot_count as usize];
        for set in self.read::<8>(self.sets, SETS * SET_BYTES / 8)?.chunks(SET_BYTES as usize / 8) {
            sums.iter_mut()
                .zip(set)
                .for_each(|(sum, slot)| *sum = sum.wrapping_add(u64::from_le_bytes(*slot)));
        }
        self.check_counts(program, kernel, case, (&counters, &rewritten), &sums)
    }

    fn launch(&self, program: Program, rewritten: &Rewritten, case: &Case) -> Result<()> {
        let (driver, stream, bytes) = (self.driver, Stream::LEGACY, 4 * self.threads() as usize);
        let module = driver.load_module(&rewritten.cubin)?;
        driver.fill(self.out, FILLING, bytes, stream)?;
        driver.fill(self.sets, 0, (SETS * SET_BYTES) as usize, stream)?;
        let limits = [self.out + case.margins[0], self.out + bytes as u64 - 4 - case.margins[1]];
        let destination = Destination { address: self.sets, sets: SETS, stride: SET_BYTES }.to_bytes();
        let mut arguments = vec![self.out.to_le_bytes().into(), ROUNDS.to_le_bytes().into()];
        arguments.extend(cases::NUMBERS.map(|number| number.to_le_bytes().into()));
        arguments.push([&destination[..], limits.map(u64::to_le_bytes).as_flattened()].concat());
        let launch = LaunchParams { shape: self.shape, arguments, cluster: None, cooperative: false };
        driver.launch_with(driver.function(module, program.0)?, &launch, stream)?;
        driver.synchronize()?;
        Ok(driver.unload_module(module)?)
    }

    fn read<const BYTES: usize>(&self, address: u64, count: u32) -> Result<Vec<[u8; BYTES]>> {
        let mut cells = vec![[0; BYTES]; count as usize];
        self.driver.read(address, cells.as_flattened_mut(), Stream::LEGACY)?;
        Ok(cells)
    }

    fn check_counts(
        &self,
        program: Program,
        kernel: &Kernel,
        case: &Case,
        (counters, rewritten): (&Counters, &Rewritten),
        sums: &[u64],
    ) -> Result<()> {
        let (blocks, warps, mut values) = (self.shape.blocks(), self.shape.warps(), Vec::new());
        // All blocks pass the markers equally often.
        let passes = |marker: fn(Thread) -> u32| {
            blocks * u64::from((0..BLOCK).map(program.1).map(marker).sum::<u32>())
        };
        let (together, markers) = (passes(|it| it.together), passes(|it| it.together + it.apart));
        let compare = |what: &str, found: u64, expected: u64| {
            ensure!(found == expected, "{what} came to {found} and not {expected}");
            Ok(())
        };
        ensure!(rewritten.readout.read(sums, warps, &mut values), "its counts contradict each other");
        compare("the warps", values[Counters::ENTRY], warps)?;
        if let Some(counting) = case.counting {
            // How often warps pass the other marker depends on when they meet again.
            let is_chosen = |at: &Instruction| {
                at.family() == Family::PMTRIG
                    && (counting != cases::WARPS || at.operands() == [Operand::Integer(1)])
            };
            let chosen = counters
                .served(counting)
                .iter()
                .filter(|it| is_chosen(&kernel.instructions()[it.0 as usize]));
            let counted = chosen.fold(0, |sum: u64, it| sum.wrapping_add(values[it.1 as usize]));
            compare("the markers", counted, if counting == cases::WARPS { together / 32 } else { markers })?;
        }
        let expected = match case.sum {
            Sum::Zero => 0,
            Sum::Markers => markers,
            Sum::Threads => 32 * warps,
            Sum::Warps => warps,
            Sum::OneWarp => 32,
            Sum::OneWarpOfEachBlock => 32 * blocks,
        };
        let sum = sums.last().filter(|_| case.probing.all_calls().next().is_some());
        sum.map_or(Ok(()), |&sum| compare("the probes' sum", sum, expected))
    }
}
