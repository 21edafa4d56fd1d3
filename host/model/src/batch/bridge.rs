//! Conversions between the batch types and those generated from `wit/plugin.wit`.

/// Implements `From` in both directions for the generated module `$wit`. The host and the SDK generate different
/// types of the same shape, so each expands this once. Buffers move; none is copied.
#[doc(hidden)]
#[macro_export]
macro_rules! bridge_wit_types {
    ($wit:ident) => {
        use $crate::batch as model;

        $crate::bridge_wit_types!(@both $wit, model);
        $crate::bridge_wit_types!(@both model, $wit);

        fn convert_all<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
            items.into_iter().map(B::from).collect()
        }

        impl From<$wit::Column> for model::Column {
            fn from(column: $wit::Column) -> Self {
                let values = match column.values {
                    $wit::Values::Int64(values) => model::Values::Int64(values),
                    $wit::Values::Uint64(values) => model::Values::Uint64(values),
                    $wit::Values::Double(values) => model::Values::Double(values),
                    $wit::Values::Boolean(values) => model::Values::Boolean(values),
                    $wit::Values::Bytes(values) => model::Values::String(values.into()),
                    $wit::Values::Nodes(values) => model::Values::Yson(values.into()),
                };
                Self { validity: column.validity.into(), values }
            }
        }

        impl From<model::Column> for $wit::Column {
            fn from(column: model::Column) -> Self {
                let values = match column.values {
                    model::Values::Int64(values) => $wit::Values::Int64(values),
                    model::Values::Uint64(values) => $wit::Values::Uint64(values),
                    model::Values::Double(values) => $wit::Values::Double(values),
                    model::Values::Boolean(values) => $wit::Values::Boolean(values),
                    model::Values::String(values) => $wit::Values::Bytes(values.into()),
                    model::Values::Yson(values) => $wit::Values::Nodes(values.into()),
                };
                Self { validity: column.validity.into(), values }
            }
        }

        impl From<$wit::Fault> for model::Fault {
            fn from($wit::Fault { kind, message, row, column, value, place }: $wit::Fault) -> Self {
                let kind = match kind {
                    $wit::FaultKind::Options => model::FaultKind::Options,
                    $wit::FaultKind::Data => model::FaultKind::Data,
                };
                Self(Box::new(model::FaultDetails { kind, message, row, column, value, place }))
            }
        }

        impl From<model::Fault> for $wit::Fault {
            fn from(fault: model::Fault) -> Self {
                let model::FaultDetails { kind, message, row, column, value, place } = *fault.0;
                let kind = match kind {
                    model::FaultKind::Options => $wit::FaultKind::Options,
                    _ => $wit::FaultKind::Data,
                };
                Self { kind, message, row, column, value, place }
            }
        }
    };
    (@both $from:ident, $to:ident) => {
        impl From<$from::Strings> for $to::Strings {
            fn from($from::Strings { offsets, data }: $from::Strings) -> Self {
                Self { offsets, data }
            }
        }

        impl From<$from::ChangeKind> for $to::ChangeKind {
            fn from(kind: $from::ChangeKind) -> Self {
                match kind {
                    $from::ChangeKind::Insert => Self::Insert,
                    $from::ChangeKind::Update => Self::Update,
                    $from::ChangeKind::Delete => Self::Delete,
                }
            }
        }

        impl From<$from::Changes> for $to::Changes {
            fn from($from::Changes { kinds, old_key, present }: $from::Changes) -> Self {
                Self { kinds: convert_all(kinds), old_key: convert_all(old_key), present: convert_all(present) }
            }
        }

        impl From<$from::Batch> for $to::Batch {
            fn from(batch: $from::Batch) -> Self {
                Self {
                    rows: batch.rows as _,
                    columns: convert_all(batch.columns),
                    other: batch.other.map(Into::into),
                    changes: batch.changes.map(Into::into),
                    labels: batch.labels.map(Into::into),
                }
            }
        }

        impl From<$from::Description> for $to::Description {
            fn from($from::Description { name, summary, options, random_access }: $from::Description) -> Self {
                Self { name, summary, options, random_access }
            }
        }

        impl From<$from::Split> for $to::Split {
            fn from($from::Split { start, end, context }: $from::Split) -> Self {
                Self { start, end, context }
            }
        }

        impl From<$from::Reject> for $to::Reject {
            fn from($from::Reject { fault, raw }: $from::Reject) -> Self {
                Self { fault: fault.into(), raw }
            }
        }

        impl From<$from::Decoded> for $to::Decoded {
            fn from($from::Decoded { batch, rejects }: $from::Decoded) -> Self {
                Self { batch: batch.into(), rejects: convert_all(rejects) }
            }
        }

        impl From<$from::Transformed> for $to::Transformed {
            fn from($from::Transformed { origins, columns, labels, faults }: $from::Transformed) -> Self {
                let labels = labels.map(Into::into);
                Self { origins, columns: convert_all(columns), labels, faults: convert_all(faults) }
            }
        }
    };
}
