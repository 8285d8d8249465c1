//! Learns which launches have finished, without making a stream wait and without an event for each.
//!
//! While a stream is busy, its next launch after each poll is followed by an event. Once launches have
//! stopped it is queried instead, which unlike a late event cannot add a dependency between streams.
//! Where a stream cannot be queried, every launch gets an event.

use std::collections::VecDeque;

use gpuinst_cuda::{self as cuda, Context, Event, Stream};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::captures::StreamKey;
use super::process::Process;
use super::state::ContextState;

const SPARE_LISTS: usize = 16;

/// A stream, with its green context if it has one: each has its own default streams.
type Key = (StreamKey, Option<Context>);

/// The unfinished launches of one stream, each with a sequence number that is higher than all before it.
struct Queue<T> {
    waiting: VecDeque<(u64, T)>,
    /// Events, each with the sequence number of the last launch before it.
    marks: VecDeque<(u64, Event)>,
    wants_mark: bool,
    /// The last sequence number at the previous poll.
    polled: u64,
}

struct State<T> {
    queues: FxHashMap<Key, Queue<T>>,
    last_number: u64,
    /// Empty lists, which need not grow again.
    spare: Vec<VecDeque<(u64, T)>>,
}

/// The unfinished launches of one context, which must be current for every call.
pub struct Streams<T>(Mutex<State<T>>);

impl<T> Default for Streams<T> {
    fn default() -> Self {
        Self(Mutex::new(State { queues: FxHashMap::default(), last_number: 0, spare: Vec::new() }))
    }
}

impl<T> Streams<T> {
    /// Adds what this thread has just launched on `stream`.
    pub fn push(&self, context: &ContextState, stream: Stream, launch: T) -> cuda::Result<()> {
        let key = (StreamKey::of(stream), context.process.green_of(stream));
        let captures = &context.process.captures;
        let mut state = self.0.lock();
        let State { queues, last_number, spare } = &mut *state;
        *last_number += 1;
        let number = *last_number;
        let new = || Queue {
            waiting: spare.pop().unwrap_or_default(),
            marks: VecDeque::new(),
            wants_mark: false,
            polled: 0,
        };
        let queue = queues.entry(key).or_insert_with(new);
        queue.waiting.push_back((number, launch));
        // The worker has had the next entry last, and unlocking would wait for it.
        queue.waiting.back().into_iter().for_each(gpuinst_os::prefetch_next);
        let can_query = matches!(key, (StreamKey::Stream(_), None)) && !captures.any();
        let marks = std::mem::take(&mut queue.wants_mark) || !can_query;
        drop(state);
        if marks { self.mark(context, stream, key, number) } else { Ok(()) }
    }

    /// Ahead of a capture, during which no stream can be queried. Only on the legacy stream would a late event
    /// add a dependency, so that gets one only if it is idle.
    pub fn mark_all(&self, context: &ContextState) -> cuda::Result<()> {
        let unmarked = |(key, queue): (&Key, &Queue<T>)| {
            let (&(StreamKey::Stream(stream), None), last) = (key, queue.waiting.back()?.0) else {
                return None;
            };
            queue.marks.back().is_none_or(|mark| mark.0 < last).then_some((stream, *key, last))
        };
        let queues: Vec<_> = self.0.lock().queues.iter().filter_map(unmarked).collect();
        for (stream, key, last) in queues {
            if stream != Stream::LEGACY || context.process.driver.is_idle(stream)? {
                self.mark(context, stream, key, last)?;
            }
        }
        Ok(())
    }

    fn mark(&self, context: &ContextState, stream: Stream, key: Key, number: u64) -> cuda::Result<()> {
        let event = context.events.take()?;
        context.process.driver.record(event, stream)?;
        let state = &mut *self.0.lock();
        match state.queues.get_mut(&key) {
            Some(queue) => queue.marks.push_back((number, event)),
            None => context.events.give_back([event]),
        }
        Ok(())
    }

    pub fn is_waiting_for(&self, stream: Stream) -> bool {
        self.0.lock().queues.contains_key(&(StreamKey::Stream(stream), None))
    }

    /// `stream` is about to be destroyed. Its work goes on, and its handle may be reused.
    pub fn before_destroy(&self, context: &ContextState, stream: Stream) -> cuda::Result<()> {
        let held = context.process.captures.hold();
        let mut state = self.0.lock();
        let Some(queue) = state.queues.remove(&(StreamKey::Stream(stream), None)) else { return Ok(()) };
        let number = queue.waiting.back().map_or(0, |last| last.0);
        let key = (StreamKey::Destroyed(number), None);
        state.queues.insert(key, queue);
        drop((state, held));
        // An event would become part of a capture. Such a stream got one before that began.
        if context.process.is_captured(stream) { Ok(()) } else { self.mark(context, stream, key, number) }
    }

    /// Fills `all` with the launches that are known to have finished, by their rising sequence numbers.
    /// While a thread waits for results, streams are queried without waiting for their launches to stop.
    pub fn take_finished(&self, context: &ContextState, all: &mut Vec<(u64, T)>) -> cuda::Result<()> {
        let Process { driver, captures, progress, .. } = context.process;
        let hurry = progress.is_awaited();
        let _held = captures.hold();
        let mut state = self.0.lock();
        let queues = state.queues.iter_mut().map(|(&key, queue)| {
            let last = queue.waiting.back().map_or(0, |last| last.0);
            let is_unchanged = std::mem::replace(&mut queue.polled, last) == last;
            queue.wants_mark = true;
            let events: Vec<Event> = queue.marks.iter().map(|mark| mark.1).collect();
            (key, events, (is_unchanged || hurry).then_some(last))
        });
        let queues: Vec<_> = queues.collect();
        drop(state);

        let mut progress = Vec::new();
        for (key, events, last) in queues {
            let mut passed = 0;
            while passed < events.len() && driver.has_happened(events[passed])? {
                passed += 1;
            }
            let idle_after = match (key, last) {
                ((StreamKey::Stream(stream), None), Some(last))
                    if passed == events.len() && !captures.any() && driver.is_idle(stream)? =>
                {
                    last
                }
                _ => 0,
            };
            progress.push((key, passed, idle_after));
        }

        let (mut state, mut finished) = (self.0.lock(), Vec::new());
        for (key, passed, mut done) in progress {
            let State { queues, spare, .. } = &mut *state;
            let Some(queue) = queues.get_mut(&key) else { continue };
            for (number, event) in queue.marks.drain(..passed) {
                done = done.max(number);
                context.events.give_back([event]);
            }
            let count = queue.waiting.partition_point(|launch| launch.0 <= done);
            // The program's launches wait for the lock, so only the shorter side is moved.
            if 2 * count > queue.waiting.len() {
                let mut rest = spare.pop().unwrap_or_default();
                rest.extend(queue.waiting.drain(count..));
                finished.push(std::mem::replace(&mut queue.waiting, rest));
            } else {
                all.extend(queue.waiting.drain(..count));
            }
            if queue.waiting.is_empty() {
                context.events.give_back(queue.marks.iter().map(|mark| mark.1));
                finished.push(std::mem::take(&mut queue.waiting));
                queues.remove(&key);
            }
        }
        drop(state);
        finished.iter_mut().for_each(|list| all.extend(list.drain(..)));
        finished.sort_by_key(VecDeque::capacity);
        let mut state = self.0.lock();
        let missing = SPARE_LISTS.saturating_sub(state.spare.len());
        state.spare.extend(finished.drain(finished.len().saturating_sub(missing)..));
        drop(state);
        all.sort_unstable_by_key(|launch| launch.0);
        Ok(())
    }

    /// Gives `look` the launches of each stream that are not known to have finished, the oldest first.
    pub fn look<U>(&self, look: impl Fn(&[&T]) -> U) -> Vec<U> {
        let of_stream = |queue: &Queue<T>| look(&Vec::from_iter(queue.waiting.iter().map(|it| &it.1)));
        self.0.lock().queues.values().map(of_stream).collect()
    }

    /// Takes every launch, finished or not.
    pub fn take_all(&self) -> Vec<T> {
        self.0.lock().queues.drain().flat_map(|(_, queue)| queue.waiting).map(|launch| launch.1).collect()
    }
}
