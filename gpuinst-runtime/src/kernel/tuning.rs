//! The execution profile of a kernel, from which it is instrumented again so that counting costs less.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};

use crossbeam_utils::CachePadded;
use gpuinst_sass::{Counters, Profile, Readout};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::instrumented::Instrumented;

/// Without derived counts and with no more counters than this, there is nothing to choose between.
const FEW_COUNTERS: usize = 16;
/// Counter updates after which a kernel is rewritten from its profile, however few launches that took.
const WORTHWHILE: f64 = (1 << 25) as f64;
/// For each tuned form, the results by which the form before it is judged. A later form is made only if its predecessor
/// rests on guesses or takes more atomics than predicted. The last one derives no counts, if that takes fewer.
const RESULTS_BEFORE: [usize; 8] = [2, 2, 4, 8, 16, 32, 128, 512];
/// So many forms are judged as soon as they have been busy. The later ones must see a program's whole step.
const EAGER_FORMS: usize = 4;
/// About as many counters of loops as get registers.
const IN_REGISTERS: usize = 12;
/// About as many warps as run at once. What a smaller launch loses in one warp, it loses in full, so it counts as this many.
const RESIDENT_WARPS: u64 = 4096;

/// After so many launches of one form, only one in `SAMPLE` is observed. The worker must keep up with graphs of short kernels.
const OBSERVED_IN_FULL: u32 = 256;
const SAMPLE: u32 = 8;

/// Which of a kernel's instrumented forms a launch runs. The default is the first, which has no profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Form(usize);

#[derive(Default)]
pub struct Tuning {
    observed: CachePadded<Mutex<Observed>>,
    is_due: AtomicBool,
    /// Each is `None` if it failed, and then the form before it stays.
    tuned: [OnceCell<Option<Instrumented>>; RESULTS_BEFORE.len()],
    latest: AtomicUsize,
    /// Since the latest form was made.
    launches: CachePadded<AtomicU32>,
}

#[derive(Default)]
struct Observed {
    earlier: Profile,
    recent: Recent,
}

/// The launches since the latest form was made or last judged.
#[derive(Default)]
struct Recent {
    profile: Profile,
    /// The rest is of those that ran this form. The first form has no prediction, so all its updates are in excess.
    results: usize,
    excess_updates: f64,
    /// With the weights that the launches have in the profile. They are judged together, since one kernel's launches may
    /// take different paths, and its form is made for them all.
    warps: u64,
    sums: Vec<u64>,
}

impl Tuning {
    /// Takes note of a launch of `warps` in this `form`, which has left `sums` in its slots and `values` in its `counters`.
    pub fn observe(
        &self,
        (form, readout): (Form, &Readout),
        counters: &Counters,
        warps: u64,
        [sums, values]: [&[u64]; 2],
    ) {
        // Multiples of the golden ratio have no period that the program's steps could share.
        let launches = self.launches.fetch_add(1, Ordering::Relaxed);
        if launches >= OBSERVED_IN_FULL && launches.wrapping_mul(0x9e37_79b9) > u32::MAX / SAMPLE {
            return;
        }
        let Observed { earlier, recent } = &mut *self.observed.lock();
        let Form(latest) = self.latest();
        if self.tuned.get(latest).is_none_or(|next| next.get().is_some()) {
            return;
        }
        let times = (RESIDENT_WARPS / warps.max(1)).max(1);
        readout.add_to(&mut recent.profile, (sums, warps, values), times);
        if form != Form(latest) || self.is_due() {
            return;
        }
        let excess = match latest {
            0 => values.iter().map(|&value| value as f64).sum(),
            _ => readout.unexpected_atomics(sums, warps),
        };
        recent.results += 1;
        recent.excess_updates += excess;
        recent.warps = recent.warps.saturating_add(warps * times);
        recent.sums.resize(sums.len(), 0);
        for (total, sum) in recent.sums.iter_mut().zip(sums) {
            *total = total.saturating_add(sum.saturating_mul(times));
        }
        let is_busy = recent.excess_updates >= WORTHWHILE;
        if !counters.can_derive(&recent.profile) {
            self.is_due.store(is_busy && values.len() > FEW_COUNTERS && latest == 0, Ordering::Relaxed);
        } else if is_busy && latest < EAGER_FORMS || recent.results >= RESULTS_BEFORE[latest] {
            let is_wrong = 4.0 * readout.unexpected_atomics(&recent.sums, recent.warps) > recent.warps as f64;
            match latest == 0 || is_wrong || readout.has_guesses && latest == 1 {
                true => self.is_due.store(true, Ordering::Relaxed),
                false => earlier.merge(&std::mem::take(recent).profile, 1),
            }
        }
    }

    pub fn is_due(&self) -> bool {
        self.is_due.load(Ordering::Relaxed)
    }

    /// Has `instrument` make the next form from `counters` with their profile, if that is still due.
    pub fn tune(&self, counters: &Counters, instrument: impl FnOnce(Counters) -> Option<Instrumented>) {
        let Observed { earlier, recent } = &mut *self.observed.lock();
        if !self.is_due.swap(false, Ordering::Relaxed) {
            return;
        }
        // The launches for which the last form was wrong count as much as all earlier ones.
        let Recent { profile: recent, warps, sums, .. } = std::mem::take(recent);
        earlier.merge(&recent, (earlier.warps() / recent.warps().max(1)).max(1));
        let (form @ Form(latest), counters) = (self.latest(), counters.with_profile(earlier));
        let atomics = self.tuned(form).map_or(0.0, |it| it.readout.atomics(&sums) / warps as f64);
        let gives_up = latest + 1 == self.tuned.len() && atomics > recent.updates_beyond(IN_REGISTERS);
        let counters = if gives_up { counters.without_derived() } else { counters };
        if self.tuned[latest].get_or_init(|| instrument(counters)).is_some() {
            self.latest.store(latest + 1, Ordering::Release);
            self.launches.store(0, Ordering::Relaxed);
        }
    }

    pub fn latest(&self) -> Form {
        Form(self.latest.load(Ordering::Acquire))
    }

    /// `None` for the first form.
    pub fn tuned(&self, Form(number): Form) -> Option<&Instrumented> {
        self.tuned[number.checked_sub(1)?].get()?.as_ref()
    }
}
