//! How near timed launches come to the GPU's limits, and what holds them back.

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::measure::{Figures, Measure};
use crate::{Counts, Device, Launch, Table, Time, Transfer};

/// From this share of a limit on, that limit is the verdict.
const NEAR: f64 = 0.5;
/// Starting and draining a grid takes a few microseconds, so a launch below this cannot reach a limit.
const SHORT_NS: u64 = 10_000;
/// A launch over this is judged by itself, however long the GPU has waited for it.
const LONG_NS: u64 = 100_000;
/// Even launches that are queued start this long after each other.
const GAP_NS: u64 = 2_000;
/// A pause empties the queue of launches, so the gaps before so many more are not blamed on the host.
const AFTER_PAUSE: u32 = 32;

/// What holds a launch back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Compute,
    Memory,
    FewWarps,
    Short,
    Host,
}

const VERDICTS: [&str; 5] = ["compute", "memory", "too few warps", "too short", "waiting for the host"];

/// Sums over launches. Each stops at the largest number.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rating {
    /// The launches that have counts, and those of them whose counts were carried over.
    pub counted: u64,
    pub carried: u64,
    /// The launches without counts, in results that count.
    pub uncounted: u64,
    /// The launches that were timed in a pause for counting, which empties the caches.
    pub paused: u64,
    /// The time of all whose work is known, and that work.
    pub known_ns: u64,
    flops: u64,
    traffic: u64,
    /// What that work takes at the peak of the arithmetic units, and for each launch at the nearer of the two peaks.
    compute_ns: f64,
    least_ns: f64,
    /// The time of the launches whose occupancy is known, and the same weighted with that.
    occupancy_ns: [f64; 2],
    registers: u32,
    verdict_ns: [u64; VERDICTS.len()],
}

/// The time that one launch's FLOPs take at the peak, and whether the tensor cores do some.
#[derive(Clone, Copy, Default)]
pub struct Arithmetic {
    seconds: f64,
    has_tensor: bool,
}

impl Arithmetic {
    /// The two units work side by side.
    pub fn of(tables: &[Table], device: &Device) -> Self {
        let (mut scalar, mut tensor) = (0.0_f64, 0.0);
        for row in tables.iter().filter(|table| table.name == "flops").flat_map(|table| &table.rows) {
            let [unit, precision, flops] = &row[..] else { continue };
            let (unit, flops) = (unit.to_string(), flops.number().unwrap_or(0) as f64);
            let seconds =
                device.flops_per_second(&unit, &precision.to_string()).map(|peak| flops / peak as f64);
            *(if unit == "tensor" { &mut tensor } else { &mut scalar }) += seconds.unwrap_or(0.0);
        }
        Self { seconds: scalar.max(tensor), has_tensor: tensor > 0.0 }
    }
}

/// Rates what one process has stored, in that order.
#[derive(Default)]
pub struct Rater {
    /// For each GPU, when the latest work so far has ended.
    ends: FxHashMap<u32, u64>,
    /// How many more gaps may come from the latest pause.
    excused: u32,
}

impl Rater {
    /// Whether the GPU has been idle before `time` for longer than that takes, through no pause of ours.
    fn has_waited(&mut self, device: u32, time: Time) -> bool {
        let end = self.ends.entry(device).or_insert(time.start_ns);
        let gap = time.start_ns.saturating_sub(*end);
        *end = time.start_ns.saturating_add(time.duration_ns).max(*end);
        let is_excused = self.excused > 0;
        self.excused = self.excused.saturating_sub(1);
        !is_excused && gap > time.duration_ns.max(GAP_NS)
    }

    /// `figures` and `arithmetic` are those of its tables.
    pub fn launch(&mut self, launch: &Launch, figures: &Figures, arithmetic: Arithmetic) -> Rating {
        let (record, mut rating) = (&launch.record, Rating::default());
        let Some((time, device)) = record.time.zip(launch.device) else { return rating };
        if record.pause.is_some() {
            (self.excused, rating.paused) = (AFTER_PAUSE, 1);
        }
        let (duration, has_waited) = (time.duration_ns, self.has_waited(record.device, time));
        let mut nearer = None;
        match record.counts {
            Some(Counts::Missing) => rating.uncounted = 1,
            Some(counts) => {
                let [flops, traffic] =
                    [Measure::Flops, Measure::Traffic].map(|it| figures.get(it).unwrap_or(0));
                (rating.counted, rating.carried) = (1, (counts == Counts::Carried).into());
                nearer = rating.set_work(device, duration, (flops, arithmetic.seconds), traffic);
            }
            None => {}
        }
        let lacks_warps = rating.set_occupancy(launch, device, duration, arithmetic.has_tensor);
        let verdict = match nearer {
            Some(_) if rating.least_ns >= NEAR * duration as f64 => nearer,
            _ if duration < SHORT_NS => Some(if has_waited { Verdict::Host } else { Verdict::Short }),
            _ if lacks_warps => Some(Verdict::FewWarps),
            _ if has_waited && duration < LONG_NS => Some(Verdict::Host),
            _ => nearer,
        };
        rating.with(verdict, duration)
    }

    /// Only what stays in the GPU's memory has a known limit.
    pub fn transfer(&mut self, transfer: &Transfer, device: Option<&Device>) -> Rating {
        let (duration, mut rating) = (transfer.time.duration_ns, Rating::default());
        let has_waited = self.has_waited(transfer.device, transfer.time);
        let passes = match &*transfer.kind {
            "memset" => Some(1),
            "copy device to device" => Some(2),
            _ => None,
        };
        let nearer = passes.zip(device).and_then(|(passes, device)| {
            rating.set_work(device, duration, (0, 0.0), transfer.bytes.saturating_mul(passes))
        });
        let is_short = duration < SHORT_NS && rating.least_ns < NEAR * duration as f64;
        let short = if has_waited { Verdict::Host } else { Verdict::Short };
        rating.with(if is_short { Some(short) } else { nearer }, duration)
    }
}

impl Rating {
    /// Gives the nearer limit, if it does any work.
    fn set_work(
        &mut self,
        device: &Device,
        ns: u64,
        (flops, seconds): (u64, f64),
        traffic: u64,
    ) -> Option<Verdict> {
        let memory_ns = device.bytes_per_second().map_or(0.0, |peak| 1e9 * traffic as f64 / peak as f64);
        (self.known_ns, self.flops, self.traffic, self.compute_ns) = (ns, flops, traffic, 1e9 * seconds);
        self.least_ns = self.compute_ns.max(memory_ns);
        (self.least_ns > 0.0).then_some(if self.compute_ns > memory_ns {
            Verdict::Compute
        } else {
            Verdict::Memory
        })
    }

    /// True if it leaves over half of the SMs idle, or three quarters of the places for warps. A few warps are enough to
    /// keep the tensor cores busy.
    fn set_occupancy(&mut self, launch: &Launch, device: &Device, ns: u64, has_tensor: bool) -> bool {
        let (record, kernel) = (&launch.record, launch.kernel);
        let Some(registers) = kernel.registers.filter(|_| device.warps_per_sm > 0) else { return false };
        let product = |sizes: [u32; 3]| sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        let (blocks, warps) = (product(record.grid), product(record.block).div_ceil(32));
        let shared_bytes =
            u64::from(record.shared_bytes) + u64::from(kernel.static_shared_bytes.unwrap_or(0));
        let (per_sm, sms) = (device.resident_blocks(warps, registers, shared_bytes), f64::from(device.sms));
        let share = |blocks_per_sm: f64| blocks_per_sm * warps as f64 / f64::from(device.warps_per_sm);
        (self.registers, self.occupancy_ns) = (registers, [ns as f64, ns as f64 * share(per_sm as f64)]);
        let filled = share((blocks as f64 / sms).min(per_sm as f64));
        (blocks as f64) < sms / 2.0 || filled < 0.25 && !has_tensor && self.counted > 0
    }

    fn with(mut self, verdict: Option<Verdict>, ns: u64) -> Self {
        verdict.into_iter().for_each(|verdict| self.verdict_ns[verdict as usize] = ns.max(1));
        self
    }

    pub fn add(&mut self, other: &Self) {
        let ours = [&mut self.counted, &mut self.carried, &mut self.uncounted, &mut self.known_ns];
        let ours = ours.into_iter().chain([&mut self.flops, &mut self.traffic]).chain(&mut self.verdict_ns);
        let theirs =
            [other.counted, other.carried, other.uncounted, other.known_ns, other.flops, other.traffic];
        ours.zip(theirs.into_iter().chain(other.verdict_ns))
            .for_each(|(sum, part)| *sum = sum.saturating_add(part));
        (self.compute_ns, self.least_ns) =
            (self.compute_ns + other.compute_ns, self.least_ns + other.least_ns);
        self.occupancy_ns = [0, 1].map(|at| self.occupancy_ns[at] + other.occupancy_ns[at]);
        self.paused = self.paused.saturating_add(other.paused);
        self.registers = self.registers.max(other.registers);
    }

    fn of_time(&self, amount: f64) -> Option<f64> {
        (self.known_ns > 0).then(|| amount / self.known_ns as f64)
    }

    pub fn flops_per_second(&self) -> Option<f64> {
        self.of_time(1e9 * self.flops as f64).filter(|_| self.counted > 0)
    }

    pub fn bytes_per_second(&self) -> Option<f64> {
        self.of_time(1e9 * self.traffic as f64)
    }

    /// The share of the arithmetic peak that it reaches, for its own mix of precisions.
    pub fn of_compute_peak(&self) -> Option<f64> {
        self.of_time(self.compute_ns).filter(|&share| share > 0.0)
    }

    /// The share of the nearer limit that its launches reach.
    pub fn of_limit(&self) -> Option<f64> {
        self.of_time(self.least_ns)
    }

    /// The share of an SM's warps that registers and shared memory leave room for, weighted by time.
    pub fn occupancy(&self) -> Option<f64> {
        let [ns, weighted] = self.occupancy_ns;
        (ns > 0.0).then(|| weighted / ns)
    }

    /// Of each thread, in the kernel that has most.
    pub fn registers(&self) -> Option<u32> {
        Some(self.registers).filter(|&registers| registers > 0)
    }

    /// The one that holds for most of its time.
    pub fn verdict(&self) -> Option<&'static str> {
        let judged = self.verdict_ns.into_iter().zip(VERDICTS).filter(|&(ns, _)| ns > 0);
        judged.max_by_key(|&(ns, _)| ns).map(|(_, verdict)| verdict)
    }
}

/// As the fields of a row.
impl Serialize for Rating {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown {
            bytes_per_second: Option<u64>,
            share_of_limit: Option<f64>,
            verdict: Option<&'static str>,
            registers: Option<u32>,
            occupancy: Option<f64>,
            carried_launches: u64,
            uncounted_launches: u64,
        }
        let rounded = |share: Option<f64>| share.map(|it| (it * 1e4).round() / 1e4);
        let shown = Shown {
            bytes_per_second: self.bytes_per_second().map(|rate| rate as u64),
            share_of_limit: rounded(self.of_limit()),
            verdict: self.verdict(),
            registers: self.registers(),
            occupancy: rounded(self.occupancy()),
            carried_launches: self.carried,
            uncounted_launches: self.uncounted,
        };
        shown.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Caller, Kernel, LaunchRecord};

    /// Of a launch of 256 threads in each block that starts so long after another has ended, on an H100.
    fn rated(
        blocks: u32,
        (gap_ns, duration_ns): (u64, u64),
        (unit, flops): (&str, u64),
        traffic: u64,
    ) -> Rating {
        let (device, mut rater) = (Device::h100(), Rater::default());
        rater.has_waited(0, Time::default());
        let (time, counts) = (Some(Time { start_ns: gap_ns, duration_ns, stream: 0 }), Some(Counts::Own));
        let record = LaunchRecord {
            grid: [blocks, 1, 1],
            block: [256, 1, 1],
            time,
            counts,
            ..LaunchRecord::default()
        };
        let (unit, precision) = unit.split_once(' ').unwrap();
        let row = vec![unit.to_owned().into(), precision.to_owned().into(), flops.into()];
        let tables = &[Table { name: "flops".into(), rows: vec![row], ..Table::default() }];
        let kernel = &Kernel { registers: Some(64), ..Kernel::default() };
        let launch = Launch { record, kernel, caller: Caller::UNKNOWN, tables, device: Some(&device) };
        let figures =
            Figures::default().with(Measure::Flops, Some(flops)).with(Measure::Traffic, Some(traffic));
        rater.launch(&launch, &figures, Arithmetic::of(tables, &device))
    }

    #[test]
    fn each_verdict_has_its_launch_and_a_sum_has_that_of_most_of_its_time() {
        let (tensor, scalar) = (("tensor bf16", 800_000_000_000), ("scalar fp32", 1000));
        let mut ratings = [
            rated(132, (0, 1_000_000), tensor, 100_000_000),
            rated(9000, (0, 100_000), scalar, 300_000_000),
            rated(8, (900_000, 200_000), scalar, 1000),
            rated(8, (1000, 3000), scalar, 1000),
            rated(8, (20_000, 3000), scalar, 1000),
        ];
        assert_eq!(ratings.map(|it| it.verdict().unwrap()), VERDICTS);
        // 800 of 989 TFLOP/s, and 3,000 of 3,352 GB/s. 64 registers leave room for 32 of 64 warps.
        let percent = |share: Option<f64>| (100.0 * share.unwrap()).round();
        assert_eq!(
            [ratings[0].of_limit(), ratings[1].of_limit(), ratings[0].occupancy()].map(percent),
            [81.0, 89.0, 50.0]
        );
        let [sum, rest @ ..] = &mut ratings;
        rest.iter().for_each(|it| sum.add(it));
        assert_eq!((sum.verdict(), percent(sum.of_limit())), (Some("compute"), 69.0));
    }
}
