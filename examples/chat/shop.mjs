// What the agent may do. A refund waits for a person.
import { defineTool, ModeRegistry, ToolRegistry } from 'prism-harness-native';
import { z } from 'zod';

const parameters = z.object({ order: z.int().positive() });

export const tools = new ToolRegistry().registerMany([
  defineTool({
    name: 'lookup',
    description: 'Says where an order is.',
    parameters,
    handle: ({ order }) => `Order ${order} left the warehouse on Monday.`,
  }),
  defineTool({
    name: 'refund',
    description: 'Refunds an order, once a member of staff has approved.',
    parameters,
    handle({ order }) {
      console.log(`Instance ${process.pid} refunds order ${order}`);
      return `Order ${order} is refunded.`;
    },
  }),
]);

export const modes = new ModeRegistry({
  modes: {
    chat: {
      system_prompt: "You answer a shop's customers, briefly and in plain text.",
      tools: ['lookup', 'refund'],
      requires_approval: ['refund'],
      keep_recent: 40,
    },
  },
});
