//! The limits of `--fail-above`, and which changes break them.

use std::str::FromStr;

use super::change::{Compared, KernelChange, TIME_NOISE_PERCENT};
use super::run::COMPARED;
use crate::Error;
use crate::print::plural;
use crate::report::measure::{self, Measure};

/// By how many percent a kernel's figures may rise. It is written `PERCENT` or `MEASURE=PERCENT`.
///
/// A plain one, which names no measure, is for instructions and time. It lets a kernel that got faster execute more
/// instructions, and it is never tighter on time than the noise.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    measure: Option<Measure>,
    percent: f64,
}

impl FromStr for Limit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, number) = text.split_once('=').map_or((None, text), |(name, number)| (Some(name), number));
        let known = |name: &str| name.trim().parse().ok().filter(|measure| COMPARED.contains(measure));
        let choices = || format!("before the = give one of {}", measure::names(COMPARED));
        let measure = name.map(|name| known(name).ok_or_else(choices)).transpose()?;
        let number = number.trim().trim_end_matches('%').trim_end().parse().ok();
        let percent = number.filter(|it: &f64| it.is_finite() && *it >= 0.0);
        Ok(Self { measure, percent: percent.ok_or("give a percentage from 0, such as 2.5 or time=5")? })
    }
}

pub struct Gate<'a>(&'a [Limit]);

#[derive(Default)]
pub struct Verdict {
    pub failures: Vec<String>,
    /// What rose, and was not judged.
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// The sums over the kernels that have `measure` in only one run, which may have replaced each other.
fn unpaired(kernels: &[KernelChange], measure: Measure) -> Compared {
    let all = kernels.iter().filter_map(|kernel| kernel.totals.get(measure));
    all.filter(|it| it.only_in().is_some()).fold(Compared::default(), Compared::plus)
}

impl<'a> Gate<'a> {
    pub fn new(limits: &'a [Limit]) -> Result<Self, Error> {
        let is_repeated = |index: usize| limits[..index].iter().any(|it| it.measure == limits[index].measure);
        match (0..limits.len()).any(is_repeated) {
            true => Err(Error::Report("--fail-above has two limits for the same thing".into())),
            false => Ok(Self(limits)),
        }
    }

    fn given(&self, measure: Option<Measure>) -> Option<f64> {
        self.0.iter().find(|limit| limit.measure == measure).map(|limit| limit.percent)
    }

    /// The percentage by which `measure` may rise, if it is judged.
    pub fn limit(&self, measure: Measure) -> Option<f64> {
        self.given(Some(measure)).or(match measure {
            Measure::Instructions => self.given(None),
            Measure::Time => self.given(None).map(|percent| percent.max(TIME_NOISE_PERCENT)),
            _ => None,
        })
    }

    /// Whether the runs cannot be judged without comparing `measure`. `is_held` says if either has it at all.
    pub fn needs(&self, measure: Measure, is_held: bool, is_timed: bool) -> bool {
        let counts = measure == Measure::Instructions && (is_held || !is_timed);
        self.given(Some(measure)).is_some() || counts && self.given(None).is_some()
    }

    /// `kernels` has the copies and memsets too.
    pub fn judge(&self, kernels: &[KernelChange], compared: &[Measure]) -> Verdict {
        let mut verdict = Verdict::default();
        for &measure in compared {
            match (self.limit(measure), self.given(None)) {
                (Some(limit), _) => self.check(kernels, measure, limit, &mut verdict),
                (None, Some(limit)) => verdict.warnings.extend(not_judged(kernels, measure, limit)),
                (None, None) => {}
            }
        }
        let Some(limit) = self.given(None) else { return verdict };
        if !compared.contains(&Measure::Time) {
            verdict.notes.push(format!("time was not judged; {}", Measure::Time.advice()));
        }
        let is_faster = unpaired(kernels, Measure::Time).is_faster();
        for kernel in kernels.iter().filter(|kernel| !kernel.is_transfer && !is_faster) {
            let mut judged = [Measure::Instructions, Measure::Time].into_iter();
            if let Some(run) = judged.find_map(|measure| kernel.totals.get(measure)?.only_in()) {
                verdict.failures.push(format!("fails the limit of {limit}%: only in {run}: {}", kernel.name));
            }
        }
        verdict
    }

    fn check(&self, kernels: &[KernelChange], measure: Measure, limit: f64, verdict: &mut Verdict) {
        let is_plain_count = measure == Measure::Instructions && self.given(Some(measure)).is_none();
        let on = if is_plain_count { String::new() } else { format!(" on {measure}") };
        let failure = |rise: Compared, what: &str| {
            format!("fails the limit of {limit}%{on}: {}: {what}", rise.change.percent())
        };
        for (kernel, rise) in rises(kernels, measure, limit) {
            let (name, percent) = (&kernel.name, rise.change.percent());
            let copied = kernel.totals.get(Measure::Copied).unwrap_or_default();
            let copies_more = [copied.change, copied.launches].iter().any(|it| it.after > it.before);
            if is_plain_count && kernel.totals.get(Measure::Time).is_some_and(Compared::is_faster) {
                verdict
                    .notes
                    .push(format!("{percent} instructions pass, since the kernel is faster: {name}"));
            } else if measure == Measure::Time && kernel.is_transfer && !copies_more {
                // The host decides much of a copy's time.
                verdict.warnings.push(format!("not judged: {percent} time for no more bytes: {name}"));
            } else {
                verdict.failures.push(failure(rise, name));
            }
        }
        let rest = unpaired(kernels, measure);
        if !is_plain_count && rest.rose(measure, limit) {
            verdict.failures.push(failure(rest, "the sum of what ran in only one of the runs"));
        }
    }
}

/// The kernels of both runs whose `measure` rose by more than `limit`.
fn rises(
    kernels: &[KernelChange],
    measure: Measure,
    limit: f64,
) -> impl Iterator<Item = (&KernelChange, Compared)> {
    let all = kernels.iter().filter_map(move |kernel| Some((kernel, kernel.totals.get(measure)?)));
    all.filter(move |(_, it)| it.only_in().is_none() && it.rose(measure, limit))
}

fn not_judged(kernels: &[KernelChange], measure: Measure, limit: f64) -> Option<String> {
    let (kernel, rise) = rises(kernels, measure, limit).max_by_key(|(_, rise)| rise.change.size())?;
    let others = match rises(kernels, measure, limit).count() as u64 - 1 {
        0 => String::new(),
        count => format!(" and {}", plural(count, "other", "others")),
    };
    let (percent, name) = (rise.change.percent(), &kernel.name);
    Some(format!("not judged without --fail-above {measure}={limit}: {percent}: {name}{others}"))
}
