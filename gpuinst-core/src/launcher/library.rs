//! Questions to a tool's library, across the C boundary.

use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Context, Error, Result};
use serde::de::DeserializeOwned;

use super::{Description, Request, Rewrite, Variables};

/// A request, and the way back for its reply. The two sides may be built by different compilers.
#[repr(C)]
pub struct Query<'a> {
    request: *const u8,
    length: usize,
    receiver: *mut Vec<u8>,
    receive: unsafe extern "C" fn(*mut Vec<u8>, *const u8, usize),
    lifetime: PhantomData<&'a mut Vec<u8>>,
}

impl Query<'_> {
    pub(crate) fn request(&self) -> &[u8] {
        // SAFETY: only `ask` makes a query, from a slice that outlives it.
        unsafe { std::slice::from_raw_parts(self.request, self.length) }
    }

    pub(crate) fn reply(self, bytes: &[u8]) {
        // SAFETY: the receiver is the one that goes with this function, and the rest is a slice.
        unsafe { (self.receive)(self.receiver, bytes.as_ptr(), bytes.len()) }
    }
}

unsafe extern "C" fn receive(receiver: *mut Vec<u8>, bytes: *const u8, length: usize) {
    // SAFETY: see `Query::reply`.
    unsafe { (*receiver).extend_from_slice(std::slice::from_raw_parts(bytes, length)) }
}

/// A tool's library, loaded into the command. It is never unloaded.
pub struct ToolLibrary {
    query: extern "C" fn(Query<'_>),
}

impl ToolLibrary {
    /// Loads the library, which runs its initialisers.
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: the user has named this library to be run, and `#[tool]` gives the symbol this type.
        unsafe {
            let library =
                Box::leak(Box::new(libloading::Library::new(path).context("cannot load the tool")?));
            let query = library
                .get(b"gpuinst_query_v1")
                .ok()
                .with_context(|| format!("{} is not a gpuinst tool", path.display()))?;
            Ok(Self { query: *query })
        }
    }

    /// Its name, summary and options.
    pub fn describe(&self) -> Result<Description> {
        self.ask(&Request::Describe)
    }

    /// Fails if the tool would reject these variables.
    pub fn check(&self, variables: Variables) -> Result<()> {
        self.ask(&Request::Check { variables })
    }

    /// Applies the tool's plan to the kernel of `cubin` that has this mangled name.
    pub fn rewrite(&self, variables: Variables, cubin: &[u8], kernel: &str) -> Result<Rewrite> {
        self.ask(&Request::Rewrite { variables, cubin: cubin.into(), kernel: kernel.into() })
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let (request, mut reply) = (serde_json::to_vec(request)?, Vec::new());
        let receiver = &raw mut reply;
        (self.query)(Query {
            request: request.as_ptr(),
            length: request.len(),
            receiver,
            receive,
            lifetime: PhantomData,
        });
        let reply: Result<T, String> =
            serde_json::from_slice(&reply).context("the tool's reply cannot be read")?;
        reply.map_err(Error::msg)
    }
}
