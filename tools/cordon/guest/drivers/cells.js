// Runs cells of JavaScript: see interpreter.h. The block keeps its names from the cells.
{
  const { writeSync } = require('fs');
  const { inspect, types } = require('util');
  const vm = require('vm');
  const session = new (require('inspector').Session)();
  session.connect();

  const reply = (message) => {
    const plain = (_, value) =>
      typeof value === 'string' ? Buffer.from(value).toString().replaceAll('\0', '\ufffd') : value;
    const line = Buffer.from(JSON.stringify(message, plain) + '\n');
    for (let sent = 0; sent < line.length; ) sent += writeSync(4, line, sent);
  };

  const describe = (error) => {
    if (!types.isNativeError(error)) return { name: 'Error', value: inspect(error) };
    const stack = String(error.stack).split('\n');
    const ours = stack.findIndex((line) => /^ +at .*(node:inspector|\[eval\])/.test(line));
    const traceback = stack.slice(0, ours < 0 ? undefined : ours).join('\n');
    return { name: String(error.name), value: String(error.message), traceback };
  };

  // The inspector gives only a handle on a value, so have it call us with the value itself.
  const courier = {};
  globalThis.courier = courier;
  let courierId;
  session.post('Runtime.evaluate', { expression: 'courier' }, (_, { result }) => {
    courierId = result.objectId;
  });
  delete globalThis.courier;
  const valueOf = ({ objectId, value, unserializableValue }) => {
    session.post('Runtime.callFunctionOn', {
      objectId: courierId,
      functionDeclaration: 'function (value) { this.value = value; }',
      arguments: [{ objectId, value, unserializableValue }],
    });
    return courier.value;
  };

  // The inspector's code cannot import, so imports become calls of this. Only the parser knows which
  // are real, and which are in a string or a comment.
  const LOAD = '$cordon_import';
  Object.defineProperty(globalThis, LOAD, { value: (...what) => import(what[0], what[1]) });
  const syntaxError = (code) => {
    try {
      new vm.Script(`async () => {\n${code}\n}`, { filename: 'cell', lineOffset: -1 });
    } catch (error) {
      return error;
    }
  };
  const asCall = (statement, clause = '', source) => {
    const [, whole] = /\*\s*as\s+([\w$]+)/.exec(clause) ?? [];
    const [, first] = /^\s*([\w$]+)/.exec(clause) ?? [];
    const [, named = ''] = /\{([^}]*)\}/.exec(clause) ?? [];
    const pattern = `{ ${first ? `default: ${first}, ` : ''}${named.replace(/\s+as\s+/g, ': ')} }`;
    const call = `var ${whole ? `${whole} = await ${LOAD}(${source}), ` : ''}${pattern} = await ${LOAD}(${source});`;
    return call.replaceAll('\n', ' ') + '\n'.repeat(statement.split('\n').length - 1);
  };
  const withoutImports = (code) => {
    if (!/\bimport\b/.test(code)) return code;
    for (let error, last; code !== last && /import statement/.test((error = syntaxError(code))); ) {
      const lines = (last = code).split('\n');
      const rest = lines.splice(Number(/^cell:(\d+)/.exec(error.stack)?.[1] ?? 1) - 1).join('\n');
      const statement = /\bimport\b(?:([\w$*{},\s]+?)\bfrom)?\s*('[^']*'|"[^"]*")/;
      code = [...lines, rest.replace(statement, asCall)].join('\n');
    }
    const isCode = (at) => syntaxError(`${code.slice(0, at)}@${code.slice(at)}`);
    return code.replace(/(?<![\w$.])import(?=\s*\()/g, (word, at) => (isCode(at) ? LOAD : word));
  };

  // In its REPL mode, `await` works anywhere and `let` may be repeated.
  let interrupt = () => {};
  const evaluate = (code) =>
    new Promise((resolve, reject) => {
      interrupt = () => reject(Object.assign(new Error('interrupted'), { name: 'Interrupt' }));
      const request = { expression: `${code}\n//# sourceURL=cell`, replMode: true, objectGroup: 'cell' };
      const start = () => {
        reply({ type: 'begin' });
        session.post('Runtime.evaluate', request, (error, answer) => {
          if (error) interrupt();
          else (answer.exceptionDetails ? reject : resolve)(valueOf(answer.result));
        });
      };
      vm.runInNewContext('start()', { start }, { breakOnSigint: true });
    });

  const run = async (fields) => {
    const code = fields.pop();
    const saved = fields.slice(0, -1).map((field) => {
      const name = field.slice(0, field.indexOf('='));
      const old = process.env[name];
      process.env[name] = field.slice(name.length + 1);
      return [name, old];
    });
    try {
      const value = await evaluate(withoutImports(code));
      if (value !== undefined) reply({ type: 'result', is_main: true, text: inspect(value) });
    } catch (error) {
      reply({ type: 'error', ...describe(error) });
    }
    for (const [name, old] of saved) {
      if (old === undefined) delete process.env[name];
      else process.env[name] = old;
    }
    session.post('Runtime.releaseObjectGroup', { objectGroup: 'cell' });
    // A signal that came meanwhile is not for the next cell.
    setImmediate(() => setImmediate(() => reply({ type: 'end' })));
  };

  // A cell is over only when its output is in the pipe.
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
  for (const signal of ['SIGUSR2', 'SIGINT']) process.on(signal, () => interrupt());
  process.on('uncaughtException', (error) => console.error(error));

  let pending = '';
  const requests = new (require('net').Socket)({ fd: 3, readable: true, writable: false });
  requests.setEncoding('utf8').on('end', () => process.exit());
  requests.on('data', (text) => {
    pending += text;
    const fields = pending.split('\0').slice(0, -1);
    if (fields.at(-2) !== '') return;
    pending = '';
    run(fields);
  });
}
