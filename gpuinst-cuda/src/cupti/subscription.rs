//! Intercepts the driver's calls through CUPTI's callbacks.

use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use parking_lot::{Mutex, RwLock};

use super::library::Cupti;
use super::profilers;
use super::queries::Queries;
use crate::calls::{CallTable, Listener};
use crate::handles::Node;
use crate::sys::*;

const RESOURCES: [u32; 3] = [
    CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    CUPTI_CBID_RESOURCE_MODULE_LOADED,
    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
];

const NODES: [u32; 2] = [CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED];

/// Why CUPTI does not serve us.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("another profiler is using CUPTI, which serves one at a time")]
    Taken,
    #[error("cuptiSubscribe gave error {code}; `gpuinst doctor` checks {}", .library.display())]
    Subscribing { code: u32, library: PathBuf },
    #[error("cuptiEnableCallback gave error {code} for callback {id} of domain {domain}")]
    Enabling { code: u32, domain: u32, id: u32 },
}

/// What CUPTI passes back to [`callback`].
struct Receiver {
    /// Points to one that is never freed.
    table: AtomicPtr<CallTable>,
    listener: &'static dyn Listener,
    queries: OnceLock<Queries>,
    /// Until they are intercepted.
    transfers: Mutex<Option<Subscription>>,
    /// If the listener hears of graph nodes.
    node_id: Option<cuptiGetGraphNodeId>,
}

/// Some calls in our place among CUPTI's subscribers.
pub struct Subscription {
    enable: cuptiEnableCallback,
    unsubscribe: cuptiUnsubscribe,
    /// `None` once it has ended.
    handle: Arc<RwLock<Option<usize>>>,
    receiver: &'static Receiver,
    /// The calls that it switches.
    ids: Vec<u32>,
}

impl Cupti {
    /// Starts to tell `listener` of the calls in `table`. With `may_share`, other profilers can subscribe too, if this
    /// CUPTI and the driver allow it. After a failure CUPTI is left to the program. It gives the calls that launch one kernel.
    pub fn intercept(
        &self,
        table: &'static CallTable,
        listener: &'static dyn Listener,
        may_share: bool,
    ) -> Result<Subscription> {
        let node_id = self.node_id.filter(|_| listener.wants_nodes());
        let receiver = Box::leak(Box::new(Receiver::new(table, listener, node_id)));
        let handle = self.subscribe(receiver, may_share)?;
        let mut subscription = Subscription {
            enable: self.enable,
            unsubscribe: self.unsubscribe,
            handle: Arc::new(Some(handle as usize).into()),
            receiver,
            ids: Vec::new(),
        };
        let nodes = NODES.into_iter().filter(|_| node_id.is_some());
        let resources = RESOURCES.into_iter().chain(nodes).map(|id| (CUPTI_CB_DOMAIN_RESOURCE, id));
        for (domain, id) in resources.chain(table.ids().map(|id| (CUPTI_CB_DOMAIN_DRIVER_API, id))) {
            match (domain, subscription.enable(domain, id, true)) {
                (CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_SUCCESS) if table.is_launch(id) => {
                    subscription.ids.push(id)
                }
                // The driver may be older than CUPTI, and lack the function.
                (_, CUPTI_SUCCESS) | (CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_ERROR_INVALID_PARAMETER) => {}
                (_, code) => {
                    subscription.end();
                    return Err(Refusal::Enabling { code, domain, id }.into());
                }
            }
        }
        let of = |ids| Subscription { ids, handle: subscription.handle.clone(), ..subscription };
        *receiver.transfers.lock() = Some(of(table.deferred_ids().collect()));
        let queries = of(table.ids().filter(|&id| table.is_query(id)).collect());
        receiver.queries.get_or_init(|| Queries::new(move |on| queries.intercept(on)));
        Ok(subscription)
    }

    /// For a subscription that lasts as long as the process: keeps the program's own profilers from ending it, and says
    /// why they are refused. `give_way` may end it for them, and then gives true.
    pub fn guard_subscription(&self, give_way: Option<fn() -> bool>) {
        profilers::watch(self.version as usize, give_way);
    }

    fn subscribe(&self, receiver: &'static Receiver, may_share: bool) -> Result<CUpti_SubscriberHandle> {
        let mut sharing = CUpti_SubscriberParams {
            structSize: size_of::<CUpti_SubscriberParams>(),
            subscriberName: c"gpuinst".as_ptr(),
            allowMultipleSubscribers: 1,
            ..Default::default()
        };
        let (mut handle, data) = (null_mut(), std::ptr::from_ref(receiver).cast_mut().cast());
        // SAFETY: `callback` takes such data, which is never freed.
        let code = unsafe {
            let shared = self.subscribe_v2.filter(|_| may_share && self.can_share());
            match shared.map(|it| it(&raw mut handle, Some(callback), data, &raw mut sharing)) {
                Some(CUPTI_SUCCESS) => CUPTI_SUCCESS,
                _ => (self.subscribe)(&raw mut handle, Some(callback), data),
            }
        };
        match code {
            CUPTI_SUCCESS => Ok(handle),
            CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => Err(Refusal::Taken.into()),
            code => Err(Refusal::Subscribing { code, library: self.path.clone() }.into()),
        }
    }
}

impl Subscription {
    /// Even a callback that returns at once makes a small launch a tenth slower.
    pub fn intercept(&self, on: bool) {
        self.ids.iter().for_each(|&id| _ = self.enable(CUPTI_CB_DOMAIN_DRIVER_API, id, on));
    }

    /// Intercepts the calls of another table from now on. Of a call in progress, the listener may hear only one end.
    pub fn set_table(&self, new: &'static CallTable) {
        let (old, receiver) = (self.receiver.table(), self.receiver);
        receiver.table.store(std::ptr::from_ref(new).cast_mut(), Ordering::Release);
        for (table, other, on) in [(new, old, true), (old, new, false)] {
            for id in table.ids().filter(|&id| !other.has(id)) {
                self.enable(CUPTI_CB_DOMAIN_DRIVER_API, id, on);
            }
        }
        // The new one may need to hear of every question.
        receiver.queries.get().into_iter().for_each(Queries::loaded);
    }

    /// Leaves CUPTI to the program.
    pub fn end(&self) {
        let Some(handle) = self.handle.write().take() else { return };
        // SAFETY: the handle is CUPTI's, and is not used again.
        unsafe { (self.unsubscribe)(handle as CUpti_SubscriberHandle) };
    }

    fn enable(&self, domain: u32, id: u32, on: bool) -> u32 {
        let Some(handle) = *self.handle.read() else { return CUPTI_SUCCESS };
        // SAFETY: the handle is the one that CUPTI has given.
        unsafe { (self.enable)(on.into(), handle as CUpti_SubscriberHandle, domain, id) }
    }
}

unsafe extern "C" fn callback(receiver: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    // A forked child still calls the driver as it exits, and has none of our threads.
    if gpuinst_os::is_forked() {
        return;
    }
    // SAFETY: `subscribe` has given CUPTI the receiver. The domain tells the type of the data.
    unsafe {
        let receiver = &*receiver.cast::<Receiver>();
        match domain {
            CUPTI_CB_DOMAIN_DRIVER_API => receiver.driver_call(id, &*data.cast()),
            CUPTI_CB_DOMAIN_RESOURCE => receiver.resource(id, &*data.cast()),
            _ => {}
        }
    }
}

impl Receiver {
    fn new(
        table: &'static CallTable,
        listener: &'static dyn Listener,
        node_id: Option<cuptiGetGraphNodeId>,
    ) -> Self {
        Self {
            table: std::ptr::from_ref(table).cast_mut().into(),
            listener,
            queries: OnceLock::new(),
            transfers: Mutex::default(),
            node_id,
        }
    }

    fn table(&self) -> &'static CallTable {
        // SAFETY: it was made from such a reference.
        unsafe { &*self.table.load(Ordering::Acquire) }
    }

    /// # Safety
    /// `data` is what CUPTI has passed for the callback `id`.
    unsafe fn driver_call(&self, id: u32, data: &CUpti_CallbackData) {
        let result = if data.callbackSite == CUPTI_API_ENTER { null_mut() } else { data.functionReturnValue };
        let table = self.table();
        // SAFETY: the table has CUPTI's own name for this id.
        let call = unsafe { table.call(id, data.context, data.functionParams.cast_mut(), result.cast()) };
        let Some(mut call) = call else { return };
        call.correlation = data.correlationId;
        self.listener.call(&call);
        if !call.is_launch()
            && !result.is_null()
            && let Some(queries) = self.queries.get()
        {
            if table.is_query(id) {
                queries.asked();
            } else if table.loads_code(id) {
                queries.loaded();
            } else if call.starts_work() && self.listener.wants_transfers() {
                self.transfers.lock().take().inspect(|transfers| transfers.intercept(true));
            }
        }
    }

    /// # Safety
    /// As above.
    unsafe fn resource(&self, id: u32, data: &CUpti_ResourceData) {
        if id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING {
            return self.listener.context_destroyed(data.context);
        }
        if NODES.contains(&id) {
            // SAFETY: these callbacks are about a graph.
            let Some(graph) = (unsafe { data.resourceDescriptor.cast::<CUpti_GraphData>().as_ref() }) else {
                return;
            };
            let original = (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
                .then(|| Some((self.id_of(graph.originalNode)?, graph.originalNode)));
            return self
                .id_of(graph.node)
                .into_iter()
                .for_each(|node| self.listener.node_made(node, original.flatten()));
        }
        // SAFETY: the other callbacks are about a module.
        let Some(module) = (unsafe { data.resourceDescriptor.cast::<CUpti_ModuleResourceData>().as_ref() })
        else {
            return;
        };
        if id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING {
            self.listener.module_unloading(data.context, module.moduleId);
        } else if id == CUPTI_CBID_RESOURCE_MODULE_LOADED && !module.pCubin.is_null() {
            // SAFETY: CUPTI lends the cubin until we return.
            let cubin = unsafe { std::slice::from_raw_parts(module.pCubin.cast(), module.cubinSize) };
            self.listener.module_loaded(data.context, module.moduleId, cubin);
            self.queries.get().into_iter().for_each(Queries::loaded);
        }
    }

    /// For a node that CUPTI has just passed.
    fn id_of(&self, node: Node) -> Option<u64> {
        let mut id = 0;
        // SAFETY: it writes one number.
        (unsafe { self.node_id?(node, &raw mut id) } == CUPTI_SUCCESS).then_some(id)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI32, Ordering};

    use super::*;
    use crate::calls::Call;
    use crate::handles::Context;

    struct Counter(AtomicI32);

    impl Listener for Counter {
        fn call(&self, _: &Call) {}
        fn module_loaded(&self, _: Context, _: u32, _: &[u8]) {}
        fn module_unloading(&self, _: Context, _: u32) {}
        fn context_destroyed(&self, _: Context) {
            self.0.fetch_add(1, Ordering::Relaxed);
        }
    }

    #[test]
    fn a_forked_child_passes_no_callback_on() {
        static CALLS: Counter = Counter(AtomicI32::new(0));
        let table = Box::leak(Box::new(CallTable::new(Vec::new(), &[], &[]).unwrap()));
        let (receiver, data) = (Receiver::new(table, &CALLS, None), CUpti_ResourceData::default());
        let calls_after_one_more = || {
            let (receiver, data) = ((&raw const receiver).cast_mut().cast(), (&raw const data).cast());
            // SAFETY: these are what CUPTI would pass.
            unsafe { callback(receiver, CUPTI_CB_DOMAIN_RESOURCE, RESOURCES[0], data) };
            CALLS.0.load(Ordering::Relaxed)
        };
        gpuinst_os::watch_forks();
        assert_eq!(calls_after_one_more(), 1);
        let mut status = 0;
        // SAFETY: the child only uses atomics before it ends.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(calls_after_one_more()),
                child => assert_eq!(libc::waitpid(child, &raw mut status, 0), child),
            }
        }
        assert_eq!((libc::WEXITSTATUS(status), calls_after_one_more()), (1, 2));
    }
}
