//! Calls and replies, from both ends.

use std::io::Read;
use std::time::Duration;

use thrift::protocol::{TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol};

use crate::wire::{Input, Output, Slot, Wire};
use crate::{Error, Result, limits};

/// Which of Hive's exceptions a [`Fault`] is, or why there was no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "most are named as Hive's exceptions")]
pub enum FaultKind {
    Meta,
    NoSuchObject,
    AlreadyExists,
    InvalidObject,
    InvalidOperation,
    NoSuchTxn,
    TxnAborted,
    TxnOpen,
    NoSuchLock,
    /// The server lacks the method.
    UnknownMethod,
    /// The server failed in a way that the method does not declare.
    Internal,
    /// No connection could be made, so the call was not sent.
    Unreachable,
    /// The login failed, so the call was not sent.
    Denied,
    /// No reply came, so the call may or may not have taken effect.
    Lost,
}

/// A failed call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The exception's type.
    pub kind: FaultKind,
    /// Its message.
    pub message: String,
}

impl Fault {
    /// A fault of this kind.
    pub fn new(kind: FaultKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn unknown(method: &str) -> Self {
        // Some clients match on Thrift's own words to fall back to an older method.
        Self::new(FaultKind::UnknownMethod, format_args!("Invalid method name: '{method:.100}'"))
    }
}

/// The outcome of a call.
pub type Answer<T> = std::result::Result<T, Fault>;

structs! {
    Exception { 1: message: String }
    ApplicationException { 1: message: String, 2: kind: i32 }
}

const UNKNOWN_METHOD: i32 = 1;
const INTERNAL_ERROR: i32 = 6;
const PROTOCOL_ERROR: i32 = 7;

/// One call being answered.
pub(crate) struct Call<'a> {
    pub header: TMessageIdentifier,
    reply: &'a mut Vec<u8>,
}

impl Call<'_> {
    fn begin(&mut self, kind: TMessageType) -> Result<Output<'_>> {
        let mut output = Output::new(self.reply, true);
        output.write_message_begin(&TMessageIdentifier { message_type: kind, ..self.header.clone() })?;
        Ok(output)
    }

    fn refuse(&mut self, kind: i32, message: String) -> Result<()> {
        ApplicationException { message, kind }.write(&mut self.begin(TMessageType::Exception)?)
    }

    /// Writes the reply. `throws` lists the method's exceptions in the order of their field numbers.
    pub fn reply(&mut self, answer: Answer<impl Slot>, throws: &[FaultKind]) -> Result<()> {
        let place = |kind| throws.iter().position(|thrown| *thrown == kind);
        match answer {
            Ok(value) => {
                let mut output = self.begin(TMessageType::Reply)?;
                value.put(&mut output, 0)?;
                Ok(output.write_field_stop()?)
            }
            Err(Fault { kind: FaultKind::UnknownMethod, message }) => self.refuse(UNKNOWN_METHOD, message),
            Err(Fault { kind, message }) => match place(kind).or(place(FaultKind::Meta)) {
                Some(place) => {
                    let mut output = self.begin(TMessageType::Reply)?;
                    Exception { message }.put(&mut output, place as i16 + 1)?;
                    Ok(output.write_field_stop()?)
                }
                None => self.refuse(INTERNAL_ERROR, message),
            },
        }
    }
}

/// Reads a call's header and hands it to `serve`. After an error, `reply` tells the sender the cause.
pub(crate) fn answer(
    request: &mut dyn Read,
    reply: &mut Vec<u8>,
    serve: impl FnOnce(&mut Input<'_>, &mut Call<'_>) -> Result<()>,
) -> Result<()> {
    let mut call = Call { header: TMessageIdentifier::new("", TMessageType::Call, 0), reply };
    let outcome = Input::message(request, limits::REQUEST_BYTES, |input| {
        call.header = input.protocol.read_message_begin()?;
        serve(input, &mut call)
    });
    if let Err(error) = &outcome {
        call.reply.clear();
        call.refuse(PROTOCOL_ERROR, error.to_string())?;
    }
    outcome
}

/// Reads one call of either service from `request`, and adds to `reply` that it is refused for `reason`.
pub fn refuse_call(request: &mut dyn Read, reply: &mut Vec<u8>, reason: &str) -> Result<()> {
    answer(request, reply, |input, call| {
        input.fields(|_, _, _| Ok(false))?;
        call.refuse(INTERNAL_ERROR, reason.to_owned())
    })
}

/// A way to a server.
pub trait Channel {
    /// Sends `request`, a call of `method`, and has `read` take the reply.
    fn exchange(
        &self,
        method: &str,
        request: &[u8],
        read: &mut dyn FnMut(&mut dyn Read) -> Result<()>,
    ) -> Result<()>;

    /// How long to pause before `method` is sent again, now that it has failed with `fault`, having been
    /// repeated `repeats` times. `None` gives up.
    fn pause_before_repeat(&self, _method: &str, _fault: &Fault, _repeats: usize) -> Option<Duration> {
        None
    }
}

/// Makes the calls of either service over a [`Channel`].
#[derive(Debug)]
pub struct Client<C>(pub C);

impl<C: Channel> Client<C> {
    pub(crate) fn call<T: Slot>(
        &self,
        method: &str,
        throws: &[FaultKind],
        arguments: impl FnOnce(&mut Output<'_>) -> Result<()>,
    ) -> Answer<T> {
        let mut request = Vec::new();
        let mut output = Output::new(&mut request, true);
        let write = || {
            output.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 1))?;
            arguments(&mut output)?;
            Ok(output.write_field_stop()?)
        };
        write().map_err(|error: Error| Fault::new(FaultKind::Lost, error))?;
        let mut repeats = 0;
        loop {
            let fault = match self.send(method, throws, &request) {
                Ok(value) => return Ok(value),
                Err(fault) => fault,
            };
            std::thread::sleep(self.0.pause_before_repeat(method, &fault, repeats).ok_or(fault)?);
            repeats += 1;
        }
    }

    fn send<T: Slot>(&self, method: &str, throws: &[FaultKind], request: &[u8]) -> Answer<T> {
        let mut answer = None;
        let mut read = |reply: &mut dyn Read| {
            answer = Some(Input::message(reply, limits::REPLY_BYTES, |input| read_reply(input, throws))?);
            Ok(())
        };
        self.0.exchange(method, request, &mut read).map_err(|error| match error {
            Error::Unreachable(_) => Fault::new(FaultKind::Unreachable, error),
            Error::Sasl(_) => Fault::new(FaultKind::Denied, error),
            _ => Fault::new(FaultKind::Lost, error),
        })?;
        answer.expect("an exchange that succeeded has read its reply")
    }
}

fn read_reply<T: Slot>(input: &mut Input<'_>, throws: &[FaultKind]) -> Result<Answer<T>> {
    if input.protocol.read_message_begin()?.message_type == TMessageType::Exception {
        let ApplicationException { message, kind } = Wire::read(input)?;
        let kind = if kind == UNKNOWN_METHOD { FaultKind::UnknownMethod } else { FaultKind::Internal };
        return Ok(Err(Fault { kind, message }));
    }
    let (mut value, mut arrived, mut fault) = (T::default(), T::VOID, None);
    input.fields(|input, id, ty| {
        if id == 0 {
            arrived = true;
            return value.fill(input, ty);
        }
        let mut exception = Exception::default();
        let filled = exception.fill(input, ty)?;
        let kind = throws.get((id as usize).wrapping_sub(1)).copied().unwrap_or(FaultKind::Internal);
        fault = Some(Fault { kind, message: exception.message });
        Ok(filled)
    })?;
    Ok(match fault {
        Some(fault) => Err(fault),
        None if arrived => Ok(value),
        None => Err(Fault::new(FaultKind::Internal, "the reply holds no result")),
    })
}

/// Declares a service's methods as `name "on the wire" (arguments) -> Result [exceptions];`.
macro_rules! service {
    (@name $method:ident) => { stringify!($method) };
    (@name $method:ident $wire:literal) => { $wire };
    ($($method:ident $($wire:literal)? ($($id:literal: $argument:ident: $ty:ty),*) -> $result:ty [$($thrown:ident)*];)*) => {
        /// The service's calls. One that is not implemented is answered as an unknown method.
        #[allow(missing_docs, unused_variables, clippy::too_many_arguments, reason = "Hive's protocol gives the meaning")]
        pub trait Service {$(
            fn $method(&self, $($argument: $ty),*) -> $crate::Answer<$result> {
                Err($crate::Fault::unknown(service!(@name $method $($wire)?)))
            }
        )*}

        #[allow(unused_variables, reason = "a method may have no arguments")]
        impl<C: $crate::Channel> Service for $crate::Client<C> {$(
            fn $method(&self, $($argument: $ty),*) -> $crate::Answer<$result> {
                self.call(service!(@name $method $($wire)?), &[$($crate::FaultKind::$thrown),*], |output| {
                    $($crate::wire::Slot::put(&$argument, output, $id)?;)*
                    Ok(())
                })
            }
        )*}

        /// Reads one call from `request`, makes it on `service`, and adds the answer to `reply`. After an
        /// error, `reply` tells the sender the cause, and the stream cannot be read further.
        #[allow(unused_variables, reason = "a method may have no arguments")]
        pub fn answer(
            service: &dyn Service,
            request: &mut dyn std::io::Read,
            reply: &mut Vec<u8>,
        ) -> $crate::Result<()> {
            $crate::service::answer(request, reply, |input, call| match call.header.name.as_str() {
                $(service!(@name $method $($wire)?) => {
                    $(let mut $argument = <$ty>::default();)*
                    input.fields(|input, id, ty| match id {
                        $($id => $crate::wire::Slot::fill(&mut $argument, input, ty),)*
                        _ => Ok(false),
                    })?;
                    call.reply(service.$method($($argument),*), &[$($crate::FaultKind::$thrown),*])
                })*
                unknown => {
                    let fault = $crate::Fault::unknown(unknown);
                    input.fields(|_, _, _| Ok(false))?;
                    call.reply(Err::<(), _>(fault), &[])
                }
            })
        }
    };
}
