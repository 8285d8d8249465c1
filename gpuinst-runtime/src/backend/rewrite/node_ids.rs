//! The launch ids of an executable graph's nodes, which each replay writes to the id table.

use std::sync::Arc;

use gpuinst_api::wire::NO_LAUNCH;

use crate::channel::{Channels, IdEntries};
use crate::interface::Replay;
use crate::kernel::Launch;

#[derive(Default)]
pub struct NodeIds {
    /// From the first node with an id on, if the table has room.
    entries: Option<(&'static Channels, Arc<IdEntries>)>,
}

impl NodeIds {
    /// Whoever holds them keeps other graphs from getting them.
    pub fn entries(&self) -> Option<Arc<IdEntries>> {
        self.entries.as_ref().map(|it| it.1.clone())
    }

    /// Has the node with this index, of so many, read the id of `launch` from the table, if it can.
    pub fn use_table(&mut self, launch: &mut Launch, index: usize, nodes: usize) {
        if launch.id.is_none() || launch.uses_mailbox {
            return;
        }
        let channels = launch.channels;
        self.entries =
            self.entries.take().or_else(|| Some((channels, channels.id_table.take(nodes)?.into())));
        if let Some((_, entries)) = &self.entries {
            channels.use_id_table(&mut launch.info, entries.first() + index as u32);
        }
    }

    /// Ahead of a replay. `ids` has each with the index of its node. The records of the other nodes reach nobody.
    pub fn send(&self, Replay { nodes, stream, .. }: Replay, ids: impl Iterator<Item = (usize, u32)>) {
        let Some((channels, entries)) = &self.entries else { return };
        let mut all = vec![NO_LAUNCH; entries.count()];
        ids.for_each(|(index, id)| all[index] = id);
        channels
            .send_ids((nodes.context(), stream), entries, &all)
            .unwrap_or_else(|error| nodes.fail(&error));
    }
}
