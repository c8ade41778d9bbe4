" Reaches a buffer, shown or not, without disturbing the user.
" Invariant: afterwards the same window is current, its cursor is on the same text, and all options are as before.

let s:cpoptions = &cpoptions
set cpoptions&vim

" So that a pattern means the same in every editor, and no command stops to ask.
let s:PLAIN_OPTIONS = {'magic': 1, 'ignorecase': 0, 'gdefault': 0, 'confirm': 0}

" The full name, and where its links lead.
function! mcp_vim#buffer#names(buffer) abort
  call s:need(a:buffer)
  let l:name = empty(bufname(a:buffer)) ? '' : expand('#' . a:buffer . ':p', 1)
  return [l:name, l:name =~# '^/' ? resolve(l:name) : l:name]
endfunction

function! mcp_vim#buffer#load(buffer) abort
  call s:need(a:buffer)
  if bufloaded(a:buffer)
    return
  endif
  call mcp_vim#buffer#need_plain_file(mcp_vim#buffer#names(a:buffer)[0])
  " The flag A keeps another editor's swap file from raising a prompt. As for a user, an error in an autocommand,
  " or the lack of a place for the swap file, must not leave the buffer half loaded.
  call mcp_vim#buffer#with_options({'shortmess': &shortmess . 'A'},
        \ {-> execute('call bufload(' . a:buffer . ')', 'silent!')})
  if !bufloaded(a:buffer)
    throw 'rpc/cannot_load_buffer: the editor could not read the file'
  endif
endfunction

" A plugin would run a command for a name such as term://COMMAND, a device or a pipe would hang the editor, and /proc
" has the server's arguments and environment.
function! mcp_vim#buffer#need_plain_file(name) abort
  let l:resolved = resolve(a:name)
  let l:type = getftype(l:resolved)
  if a:name =~# '://\|\%(^\|/\)\%(tar\|zip\)file:'
    throw 'rpc/cannot_load_buffer: the editor takes that name for a URL; name a regular file'
  elseif l:resolved =~# '^/\+proc/'
    throw 'rpc/cannot_load_buffer: that is in /proc; name a regular file'
  elseif l:type !=# '' && l:type !=# 'file'
    throw 'rpc/cannot_load_buffer: that is a ' . (l:type ==# 'dir' ? 'directory' : l:type) . '; name a regular file'
  elseif l:type ==# 'file' && !filereadable(l:resolved)
    throw 'rpc/cannot_load_buffer: the editor has no permission to read the file'
  endif
endfunction

function! mcp_vim#buffer#tick(buffer) abort
  return getbufvar(a:buffer, 'changedtick')
endfunction

" A `tick` of null passes.
function! mcp_vim#buffer#check_tick(buffer, tick) abort
  let l:current = mcp_vim#buffer#tick(a:buffer)
  if a:tick isnot# v:null && a:tick != l:current
    throw printf('rpc/stale_buffer: expected %d, got %d; read the buffer again, and use its new changedtick',
          \ a:tick, l:current)
  endif
endfunction

function! mcp_vim#buffer#line_count(buffer) abort
  return getbufinfo(a:buffer)[0].linecount
endfunction

" The line of the buffer's cursor, or where that was last.
function! mcp_vim#buffer#cursor_line(buffer) abort
  let l:window = mcp_vim#buffer#window(a:buffer)
  let l:line = l:window ? line('.', l:window) : getbufinfo(a:buffer)[0].lnum
  return max([1, min([l:line, mcp_vim#buffer#line_count(a:buffer)])])
endfunction

" The nearest window that shows the buffer, or 0.
function! mcp_vim#buffer#window(buffer) abort
  if a:buffer == bufnr('%')
    return win_getid()
  endif
  return bufwinid(a:buffer) > 0 ? bufwinid(a:buffer) : get(win_findbuf(a:buffer), 0)
endfunction

" Returns the result of `work`, run under these global options.
function! mcp_vim#buffer#with_options(options, work) abort
  let l:before = {}
  try
    for [l:name, l:value] in items(a:options)
      let l:before[l:name] = eval('&' . l:name)
      execute 'noautocmd let &' . l:name '= l:value'
    endfor
    return call(a:work, [])
  finally
    for [l:name, l:value] in items(l:before)
      execute 'noautocmd let &' . l:name '= l:value'
    endfor
  endtry
endfunction

function! s:plainly(work) abort
  let l:differing = filter(copy(s:PLAIN_OPTIONS), {name, value -> eval('&' . name) != value})
  return mcp_vim#buffer#with_options(l:differing, a:work)
endfunction

" Returns the result of `work`, run with the loaded `buffer` current.
function! mcp_vim#buffer#inside(buffer, work) abort
  return mcp_vim#buffer#inside_each([a:buffer], a:work)[a:buffer]
endfunction

" The same for several buffers, in any order. Returns a dictionary by their numbers.
function! mcp_vim#buffer#inside_each(buffers, work) abort
  let l:job = {'waiting': {}, 'results': {}, 'work': a:work, 'selecting': mode() =~# "[vV\<C-V>]" ? bufnr('%') : 0}
  let s:job = l:job
  for l:buffer in a:buffers
    let l:job.waiting[l:buffer] = 1
    if l:buffer == bufnr('%')
      call s:run_job()
    elseif bufwinid(l:buffer) > 0
      call win_execute(bufwinid(l:buffer), 'call s:run_job()')
    endif
  endfor
  if !empty(l:job.waiting)
    " Only an autocommand gets a window that the user never sees. One in another tab would not do: a write there
    " makes the editor forget the previous window.
    augroup mcp_vim_inside
      autocmd! User McpVimInside ++nested call s:run_job()
    augroup END
    let l:heeded = filter(split(&eventignore, ','), 'v:val !=? "all" && v:val !=? "User"')
    call mcp_vim#buffer#with_options({'eventignore': join(l:heeded, ',')},
          \ {-> execute('doautoall <nomodeline> mcp_vim_inside User McpVimInside')})
  endif
  if len(l:job.results) < len(a:buffers)
    " A script may not throw a text that starts with Vim.
    throw substitute(get(l:job, 'error', 'rpc/cannot_enter_buffer'), '^Vim\%((\a\+)\)\=:', '', '')
  endif
  return l:job.results
endfunction

function! s:run_job() abort
  let [l:job, l:buffer] = [s:job, bufnr('%')]
  if !has_key(l:job.waiting, l:buffer) || has_key(l:job, 'error')
    return
  endif
  unlet l:job.waiting[l:buffer]
  let l:Work = l:buffer == l:job.selecting ? function('s:keep_selection', [l:job.work]) : l:job.work
  let [l:view, l:mark] = [winsaveview(), getpos("''")]
  " The editor moves a mark along with its text.
  call setpos("''", getpos('.'))
  try
    let l:job.results[l:buffer] = s:plainly(l:Work)
  catch
    let l:job.error = v:exception
  finally
    let l:shift = line("''") > 0 ? line("''") - l:view.lnum : 0
    call winrestview(extend(l:view, {'lnum': l:view.lnum + l:shift, 'topline': max([1, l:view.topline + l:shift])}))
    call setpos("''", l:mark)
  endtry
endfunction

" The other end of an active selection does not follow its text by itself.
function! s:keep_selection(work) abort
  let [l:anchor, l:mark] = [getpos('v'), getpos("'\"")]
  call setpos("'\"", l:anchor)
  try
    return call(a:work, [])
  finally
    let l:line = line("'\"")
    if l:line > 0 && l:line != line('v') && mode() =~# "[vV\<C-V>]"
      normal! o
      call cursor(l:line, l:anchor[2])
      normal! o
    endif
    call setpos("'\"", l:mark)
  endtry
endfunction

function! s:need(buffer) abort
  if !bufexists(a:buffer)
    throw 'rpc/no_such_buffer: there is no buffer ' . a:buffer . '; state lists them'
  endif
endfunction

let &cpoptions = s:cpoptions
