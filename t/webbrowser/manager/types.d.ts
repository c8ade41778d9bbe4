// The parts of Chromium's extension API that the manager uses.

interface StoreMessage {
  /** Without one, the message is about the sender's tab. */
  key?: string;
  /** Without one, the message reads. */
  value?: unknown;
}

type StoreListener = (
  message: StoreMessage,
  sender: { tab: { id: number } },
  respond: (answer: object) => void,
) => true;

declare const chrome: {
  runtime: {
    onUserScriptMessage: { addListener(listener: StoreListener): void };
    sendMessage(message: StoreMessage): Promise<{ value?: unknown }>;
  };
  storage: { session: { get(name: string): Promise<object>; set(values: object): Promise<void> } };
};
