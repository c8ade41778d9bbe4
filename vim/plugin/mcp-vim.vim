" The commands that connect this editor to mcp-vim. See :help mcp-vim.
" Nothing else is loaded, and nothing is sent, until one of them is used.

if exists('g:loaded_mcp_vim')
  finish
endif
let g:loaded_mcp_vim = 1

command! -bar -nargs=1 Mcp call mcp_vim#link#connect(<q-args>)
command! -bar -nargs=1 Xpcse call mcp_vim#link#connect(<q-args>)
command! -bar McpDisconnect call mcp_vim#link#disconnect()
command! -bar McpStatus echo mcp_vim#link#status()

function! McpHasTarget() abort
  return exists('g:mcp_vim_target')
endfunction

" Lets a later save see that the file has changed, where :write would stop to ask.
function! s:stamp(buffer, file) abort
  let l:name = expand('#' . a:buffer . ':p')
  if l:name ==# fnamemodify(a:file, ':p')
    call setbufvar(a:buffer, 'mcp_vim_stamp', [l:name, getftime(l:name), getfsize(l:name)])
    call setbufvar(a:buffer, 'mcp_vim_writes', undotree().save_last)
  endif
endfunction

augroup mcp_vim
  autocmd!
  autocmd BufNewFile,BufReadPost,BufWritePost * call s:stamp(str2nr(expand('<abuf>')), expand('<afile>'))
  autocmd VimLeavePre * if McpHasTarget() | call mcp_vim#link#disconnect() | endif
augroup END
